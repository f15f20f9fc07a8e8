package policy

import (
	"slices"
	"strings"
)

// arguments holds a command's words after its name, separated into options and operands as getopt would.
type arguments struct {
	options  map[string][]string
	operands []string
}

// parseArguments separates options from operands. withValue is a space-separated list of the options that take
// a value. If stopAtOperand is set, everything from the first operand on is an operand, as it is for a wrapper.
func parseArguments(words []string, withValue string, stopAtOperand bool) arguments {
	args := arguments{options: map[string][]string{}}
	takesValue := strings.Fields(withValue)
	for i := 0; i < len(words); i++ {
		word := words[i]
		isOperand := len(word) < 2 || word[0] != '-'
		switch {
		case word == "--":
			args.operands = append(args.operands, words[i+1:]...)
			return args
		case isOperand && stopAtOperand:
			args.operands = words[i:]
			return args
		case isOperand:
			args.operands = append(args.operands, word)
			continue
		}
		name, value, attached := strings.Cut(word, "=")
		if word[1] != '-' {
			// In a cluster of short options such as -xzf, everything after the first option that takes a value is that value.
			end := 1
			for ; end < len(word)-1 && !slices.Contains(takesValue, "-"+word[end:end+1]); end++ {
				args.options["-"+word[end:end+1]] = nil
			}
			name = "-" + word[end:end+1]
			value = word[end+1:]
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

// has reports whether any option in a space-separated list was given.
func (a arguments) has(names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool {
		_, given := a.options[name]
		return given
	})
}

// values returns the values that were given to the options in a space-separated list.
func (a arguments) values(names string) []string {
	var values []string
	for name := range strings.FieldsSeq(names) {
		values = append(values, a.options[name]...)
	}
	return values
}

// after returns the words without the first n.
func after(words []string, n int) []string { return words[min(n, len(words)):] }

func firstOr(words []string, fallback string) string {
	if len(words) == 0 {
		return fallback
	}
	return words[0]
}
