package policy

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// unknown stands for text that only running the command would give. It is
// itself an expansion, so it stays unknown when a nested script is parsed.
const unknown = "${_}"

var (
	plainWord     = regexp.MustCompile(`^[\pL\pN_./:=@%+,-]+$`)
	bareEscape    = regexp.MustCompile(`(?s)\\(.)`)
	heredocEscape = regexp.MustCompile("\\\\([$`\\\\])")
	quotedEscape  = regexp.MustCompile("\\\\([$`\"\\\\])")
)

// variables are the only ones whose values are known without running anything.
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

// literal returns a word without its quotes and escapes. Of its expansions only vars are filled in.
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

func unquote(parts []syntax.WordPart, escape *regexp.Regexp, vars variables) string {
	var text strings.Builder
	for _, part := range parts {
		value := unknown
		switch part := part.(type) {
		case *syntax.Lit:
			if value = part.Value; strings.Contains(value, `\`) {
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

// Quote joins words into a command line. Unlike syntax.Quote it leaves options such as --force=true bare.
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
func isBare(p *syntax.ParamExp) bool {
	return (p.Short && p.Index == nil) || int(p.End().Offset()-p.Pos().Offset()) == len("${}")+len(p.Param.Value)
}
