package agentsetup

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v2"
)

// header is the front matter of a Markdown file, by key in lower case.
type header map[string][]string

// splitHeader separates a file's front matter from its body.
//
// People write descriptions with colons and globs that start with *, which YAML refuses and agents accept. So each key is
// parsed by itself, and one that is not valid YAML is taken as the text that follows its colon.
func splitHeader(text string) (header, string) {
	rest, opens := strings.CutPrefix(text, "---\n")
	written, body, closes := strings.Cut("\n"+rest+"\n", "\n---\n")
	if !opens || !closes {
		return nil, text
	}

	head := header{}
	starts := keyStart.FindAllStringIndex(written, -1)
	for i, start := range starts {
		end := len(written)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		entry := written[start[0]:end]
		key, value, _ := strings.Cut(entry, ":")
		head[strings.ToLower(key)] = headerValues(entry, strings.TrimSpace(value))
	}
	return head, strings.TrimSpace(body)
}

var keyStart = regexp.MustCompile(`(?m)^[\w-]+:`)

// headerValues returns the value of one key, or the items of its list.
func headerValues(entry, literal string) []string {
	var one map[string]string
	if yaml.Unmarshal([]byte(entry), &one) == nil {
		return slices.Collect(maps.Values(one))
	}
	var several map[string][]string
	if yaml.Unmarshal([]byte(entry), &several) == nil {
		return slices.Concat(slices.Collect(maps.Values(several))...)
	}
	return []string{literal}
}

func (h header) text(key string) string {
	return strings.TrimSpace(strings.Join(h[strings.ToLower(key)], " "))
}

// listItem matches an item of a list that is written on one line. A comma inside braces or parentheses does not end it.
var listItem = regexp.MustCompile(`(?:\{[^}]*\}|\([^)]*\)|[^,])+`)

func (h header) list(key string) []string {
	var items []string
	for _, value := range h[strings.ToLower(key)] {
		for _, item := range listItem.FindAllString(value, -1) {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}
