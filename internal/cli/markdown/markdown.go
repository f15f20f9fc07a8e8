// Package markdown renders an agent's Markdown as lines for a terminal. All text passes through termtext.Painter, after
// its entities have been decoded, so the only escape sequences in the result are this package's own styles.
//
// It uses goldmark's parser without Glamour, whose syntax highlighter would slow the start of every command.
package markdown

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

// minWidth keeps deeply nested text from being wrapped after every word.
const minWidth = 20

var sharedParser = sync.OnceValue(func() parser.Parser {
	return goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser()
})

func parse(source []byte) ast.Node { return sharedParser().Parse(text.NewReader(source)) }

// Render returns the lines of a text, wrapped to a width. Code and long words are not broken, so that they can be copied.
func Render(source string, width int, colour termtext.Painter) []string {
	r := renderer{source: []byte(source), colour: colour}
	return r.blocks(parse(r.source), width, true)
}

// Settled returns how many bytes of a text that is still arriving can be rendered already: those of the whole blocks
// before the last one, which later text may yet change.
func Settled(source string) int {
	whole := source[:strings.LastIndexByte(source, '\n')+1]
	for block := parse([]byte(whole)).LastChild(); block != nil && block.PreviousSibling() != nil; block = block.PreviousSibling() {
		if block.Pos() < 0 {
			continue
		}
		start := strings.LastIndexByte(whole[:min(block.Pos(), len(whole))], '\n') + 1
		if strings.HasSuffix(whole[:start], "\n\n") {
			return start
		}
	}
	return 0
}

type renderer struct {
	source []byte
	colour termtext.Painter
}

// blocks renders the children of a node, with an empty line between them if spaced is set.
func (r renderer) blocks(parent ast.Node, width int, spaced bool) []string {
	var lines []string
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		if spaced && len(lines) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, r.block(child, max(width, minWidth))...)
	}
	return lines
}

func (r renderer) block(node ast.Node, width int) []string {
	switch node := node.(type) {
	case *ast.Paragraph, *ast.TextBlock:
		return termtext.Wrap(r.inlines(node, termtext.Plain), width)
	case *ast.Heading:
		look := termtext.Bold
		if node.Level == 1 {
			look = look.With(termtext.Underline)
		}
		return termtext.Wrap(r.inlines(node, look), width)
	case *ast.FencedCodeBlock, *ast.CodeBlock:
		return indent(r.verbatim(node.Lines().Value(r.source), termtext.Cyan), "  ", "  ")
	case *ast.HTMLBlock:
		written := node.Lines().Value(r.source)
		if node.HasClosure() {
			written = slices.Concat(written, node.ClosureLine.Value(r.source))
		}
		return r.verbatim(written, termtext.Plain)
	case *ast.LinkReferenceDefinition:
		return r.verbatim(slices.Concat([]byte("["), node.Label, []byte("]: "), node.Destination), termtext.Dim)
	case *ast.Blockquote:
		bar := r.colour.Paint(termtext.Dim, "│ ")
		return indent(r.blocks(node, width-2, true), bar, bar)
	case *ast.List:
		return r.list(node, width)
	case *ast.ThematicBreak:
		return []string{r.colour.Paint(termtext.Dim, strings.Repeat("─", width))}
	case *extast.Table:
		return r.table(node, width)
	}
	return r.blocks(node, width, true)
}

func (r renderer) verbatim(written []byte, look termtext.Style) []string {
	return strings.Split(r.colour.Paint(look, termtext.ExpandTabs(strings.TrimRight(string(written), "\n"))), "\n")
}

func (r renderer) list(list *ast.List, width int) []string {
	var lines []string
	number := list.Start
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		marker := "• "
		if list.IsOrdered() {
			marker = strconv.Itoa(number) + ". "
			number++
		}
		if !list.IsTight && len(lines) > 0 {
			lines = append(lines, "")
		}
		body := r.blocks(item, width-termtext.Width(marker), !list.IsTight)
		if len(body) == 0 {
			body = []string{""}
		}
		lines = append(lines, indent(body, marker, strings.Repeat(" ", termtext.Width(marker)))...)
	}
	return lines
}

func (r renderer) table(table *extast.Table, width int) []string {
	var rows [][]string
	look := termtext.Bold
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			cells = append(cells, r.inlines(cell, look))
		}
		rows = append(rows, cells)
		look = termtext.Plain
	}
	return termtext.Table(rows, width)
}

// indent puts first before the first line, and rest before the others.
func indent(lines []string, first, rest string) []string {
	for i := range lines {
		lines[i] = strings.TrimRight(first+lines[i], " ")
		first = rest
	}
	return lines
}
