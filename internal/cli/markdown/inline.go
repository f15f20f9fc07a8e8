package markdown

import (
	"strings"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/util"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

// inlines renders the text inside a node.
func (r renderer) inlines(parent ast.Node, look termtext.Style) string {
	var out strings.Builder
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		out.WriteString(r.inline(child, look))
	}
	return out.String()
}

func (r renderer) inline(node ast.Node, look termtext.Style) string {
	switch node := node.(type) {
	case *ast.Text:
		return r.text(node, look)
	case *ast.CodeSpan:
		if !r.colour {
			return "`" + r.inlines(node, look) + "`"
		}
		return r.inlines(node, look.With(termtext.Cyan))
	case *ast.Emphasis:
		return r.emphasis(node, look)
	case *extast.Strikethrough:
		if !r.colour {
			return "~~" + r.inlines(node, look) + "~~"
		}
		return r.inlines(node, look.With(termtext.Struck))
	case *ast.Link:
		return r.link(node, node.Destination, look)
	case *ast.Image:
		return r.link(node, node.Destination, look)
	case *ast.AutoLink:
		return r.words(look.With(termtext.Underline), string(node.Label(r.source)))
	case *ast.RawHTML:
		// In an agent's prose this is more often a type, as in Vec<T>, than it is markup.
		return r.words(look, string(node.Segments.Value(r.source)))
	}
	return r.inlines(node, look)
}

func (r renderer) text(node *ast.Text, look termtext.Style) string {
	value := node.Value(r.source)
	if !node.IsRaw() {
		value = util.UnescapePunctuations(util.ResolveNumericReferences(util.ResolveEntityNames(value)))
	}
	// An agent that starts a new line means it, as in a chat.
	if node.SoftLineBreak() || node.HardLineBreak() {
		return r.words(look, string(value)) + "\n"
	}
	return r.words(look, string(value))
}

func (r renderer) emphasis(node *ast.Emphasis, look termtext.Style) string {
	if node.Level == 1 {
		return r.inlines(node, look.With(termtext.Italic))
	}
	// Markdown reads __init__.py as bold text, and would lose part of the name.
	if at := node.Pos(); at >= 0 && at < len(r.source) && r.source[at] == '_' {
		return r.words(look, "__") + r.inlines(node, look) + r.words(look, "__")
	}
	return r.inlines(node, look.With(termtext.Bold))
}

// link shows the address beside the text, so that the text cannot hide where it leads.
func (r renderer) link(node ast.Node, destination []byte, look termtext.Style) string {
	label := r.inlines(node, look)
	address := string(destination)
	if label == "" || label == r.words(look, address) {
		return r.words(look.With(termtext.Underline), address)
	}
	return label + " " + r.words(termtext.Dim, "("+address+")")
}

// words styles each word by itself, so that the text can be wrapped at any space.
func (r renderer) words(look termtext.Style, text string) string {
	words := strings.Split(termtext.ExpandTabs(text), " ")
	for i, word := range words {
		words[i] = r.colour.Paint(look, word)
	}
	return strings.Join(words, " ")
}
