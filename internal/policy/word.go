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
	bareEscape   = regexp.MustCompile(`(?s)\\(.)`)
	quotedEscape = regexp.MustCompile("\\\\([$`\"\\\\])")
)

// literal returns a word without its quotes and escapes. Of its expansions only vars are filled in.
func literal(word *syntax.Word, vars map[string]string) string {
	text := unquote(word.Parts, bareEscape, vars)
	if len(word.Parts) == 0 || vars == nil {
		return text
	}
	if lit, ok := word.Parts[0].(*syntax.Lit); ok && (lit.Value == "~" || strings.HasPrefix(lit.Value, "~/")) {
		return vars["HOME"] + text[1:]
	}
	return text
}

func unquote(parts []syntax.WordPart, escape *regexp.Regexp, vars map[string]string) string {
	var text strings.Builder
	for _, part := range parts {
		value := unknown
		switch part := part.(type) {
		case *syntax.Lit:
			value = escape.ReplaceAllString(part.Value, "$1")
		case *syntax.DblQuoted:
			value = unquote(part.Parts, quotedEscape, vars)
		case *syntax.SglQuoted:
			if plain, err := expand.Literal(&expand.Config{}, &syntax.Word{Parts: []syntax.WordPart{part}}); err == nil {
				value = plain
			}
		case *syntax.ParamExp:
			if part.Param != nil && vars[part.Param.Value] != "" && isBare(part) {
				value = vars[part.Param.Value]
			}
		}
		text.WriteString(value)
	}
	return text.String()
}

// isBare reports whether the expansion is $NAME or ${NAME}, with no operator.
func isBare(p *syntax.ParamExp) bool {
	return (p.Short && p.Index == nil) || int(p.End().Offset()-p.Pos().Offset()) == len("${}")+len(p.Param.Value)
}

// arguments is a command's words after its name, sorted the way getopt would.
type arguments struct {
	options  map[string][]string
	operands []string
}

// parseArguments sorts words. valued lists, with spaces between, the options
// that take a value. With leading set, options end at the first operand.
func parseArguments(words []string, valued string, leading bool) arguments {
	args := arguments{options: map[string][]string{}}
	takesValue := strings.Fields(valued)
	for i := 0; i < len(words); i++ {
		word := words[i]
		isOperand := len(word) < 2 || word[0] != '-'
		switch {
		case word == "--":
			args.operands = append(args.operands, words[i+1:]...)
			return args
		case isOperand && leading:
			args.operands = words[i:]
			return args
		case isOperand:
			args.operands = append(args.operands, word)
			continue
		}
		name, value, attached := strings.Cut(word, "=")
		if word[1] != '-' {
			// In a cluster such as -xzf, all after the first option with a value is that value.
			end := 1
			for ; end < len(word)-1 && !slices.Contains(takesValue, "-"+word[end:end+1]); end++ {
				args.options["-"+word[end:end+1]] = nil
			}
			name, value = "-"+word[end:end+1], word[end+1:]
			attached = value != ""
		}
		if !attached && slices.Contains(takesValue, name) && i+1 < len(words) {
			i++
			value = words[i]
		}
		args.options[name] = append(args.options[name], value)
	}
	return args
}

// has reports whether any of the options, listed with spaces between, was given.
func (a arguments) has(names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool {
		_, given := a.options[name]
		return given
	})
}

// values returns what the options, listed with spaces between, were set to.
func (a arguments) values(names string) []string {
	var values []string
	for name := range strings.FieldsSeq(names) {
		values = append(values, a.options[name]...)
	}
	return values
}

// after returns the words without the first n.
func after(words []string, n int) []string { return words[min(n, len(words)):] }
