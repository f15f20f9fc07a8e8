// Package dotenv reads files of NAME=VALUE lines, such as .env. No value is expanded: a $ in a password stays a $.
package dotenv

import (
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/yamltext"
)

var (
	assignment = regexp.MustCompile(`^\s*(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(.*)$`)
	// quoted matches a value in double or in single quotes, which may span lines, and the comment after it.
	quoted  = regexp.MustCompile(`(?s)^(?:"((?:[^"\\]|\\.)*)"|'([^']*)')[ \t]*(?:#[^\n]*)?(?:\n|$)`)
	comment = regexp.MustCompile(`(^|\s+)#.*`)
	escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// Parse returns a file's variables. Its errors name the line and never quote it, since it may hold a secret.
func Parse(name string, data []byte) (map[string]string, error) {
	lines, err := yamltext.Lines(name, data)
	if err != nil {
		return nil, err
	}
	variables := map[string]string{}
	for i := 0; i < len(lines); i++ {
		if comment.ReplaceAllString(lines[i], "") == "" {
			continue
		}
		groups := assignment.FindStringSubmatch(lines[i])
		if groups == nil {
			return nil, yamltext.Errorf(name, i+1, "this line sets no variable: write NAME=VALUE, or start it with #")
		}
		key, value := groups[1], groups[2]
		if !strings.HasPrefix(value, `"`) && !strings.HasPrefix(value, "'") {
			variables[key] = comment.ReplaceAllString(value, "")
			continue
		}

		inQuotes := quoted.FindStringSubmatch(value)
		if inQuotes == nil {
			inQuotes = quoted.FindStringSubmatch(value + "\n" + strings.Join(lines[i+1:], "\n"))
		}
		if inQuotes == nil {
			return nil, yamltext.Errorf(name, i+1, "the value of %s does not end with the quote that it starts with: close it, or take the quote out", key)
		}
		variables[key] = escapes.Replace(inQuotes[1]) + inQuotes[2]
		i += strings.Count(strings.TrimSuffix(inQuotes[0], "\n"), "\n")
	}
	return variables, nil
}
