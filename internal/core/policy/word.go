package policy

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// unknown is a placeholder for text that could be known only by running the command. It has the
// form of a parameter expansion, so it is still unknown when it is parsed again in a nested script.
const unknown = "${_}"

var (
	plainWord     = regexp.MustCompile(`^[\pL\pN_./:=@%+,-]+$`)
	bareEscape    = regexp.MustCompile(`(?s)\\(.)`)
	heredocEscape = regexp.MustCompile("\\\\([$`\\\\])")
	quotedEscape  = regexp.MustCompile("\\\\([$`\"\\\\])")
)

// variables holds the only shell variables whose values are known without running anything.
type variables struct{ home, pwd string }

func (v variables) get(name string) string {
	switch name {
	case "HOME":
		return v.home
	case "PWD":
		return v.pwd
	default:
		return ""
	}
}

// literal returns a word without its quotes and escapes. It expands ~, $HOME and $PWD, and replaces any other expansion with unknown.
func literal(word *syntax.Word, vars variables) string {
	text := unquote(word.Parts, bareEscape, vars)
	if len(word.Parts) == 0 || vars.home == "" {
		return text
	}
	if lit, ok := word.Parts[0].(*syntax.Lit); ok && (lit.Value == "~" || strings.HasPrefix(lit.Value, "~/")) {
		return vars.home + text[1:]
	}
	return text
}

// unquote joins the parts of a word. The pattern escape matches the backslash escapes that apply in this kind of quoting.
func unquote(parts []syntax.WordPart, escape *regexp.Regexp, vars variables) string {
	var text strings.Builder
	for _, part := range parts {
		value := unknown
		switch part := part.(type) {
		case *syntax.Lit:
			value = part.Value
			if strings.Contains(value, `\`) {
				value = escape.ReplaceAllString(value, "$1")
			}
		case *syntax.DblQuoted:
			value = unquote(part.Parts, quotedEscape, vars)
		case *syntax.SglQuoted:
			if plain, err := expand.Literal(&expand.Config{}, &syntax.Word{Parts: []syntax.WordPart{part}}); err == nil {
				value = plain
			}
		case *syntax.ParamExp:
			if part.Param != nil && vars.get(part.Param.Value) != "" && isBare(part) {
				value = vars.get(part.Param.Value)
			}
		}
		text.WriteString(value)
	}
	return text.String()
}

// Quote joins words into a shell command line. Unlike syntax.Quote, it does not quote options such as --force=true.
func Quote(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range quoted {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// isBare reports whether the expansion is $NAME or ${NAME}, with no operator.
func isBare(expansion *syntax.ParamExp) bool {
	if expansion.Short && expansion.Index == nil {
		return true
	}
	// Any operator would make the source longer than the name and its braces.
	length := int(expansion.End().Offset() - expansion.Pos().Offset())
	return length == len("${}")+len(expansion.Param.Value)
}
