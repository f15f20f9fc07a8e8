// Package yamltext reads the text of a file that a person edits, and the YAML in it.
// Every error is a *run.InvalidError that names the file and the line.
package yamltext

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Errorf makes an error about one line of a file.
func Errorf(file string, line int, format string, args ...any) error {
	return run.Invalidf("%s:%d: %s", file, line, fmt.Sprintf(format, args...))
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Lines returns a file's lines without what editors differ in: BOM, line ends and trailing spaces.
func Lines(file string, data []byte) ([]string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, Errorf(file, 1, "%v: save the file as UTF-8", err)
	}
	lines := strings.Split(lineEnds.Replace(string(data)), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, Errorf(file, i+1, "this line is not UTF-8 text: save the file as UTF-8")
		}
		lines[i] = strings.TrimRight(line, " \t")
	}
	return lines, nil
}

// Parse returns the one YAML document in the lines, or nil if there is none.
func Parse(file string, lines []string) (*yaml.Node, error) {
	documents, err := decode(strings.Join(lines, "\n"))
	switch {
	case err != nil:
		line := faultyLine(lines)
		return nil, Errorf(file, line, "not valid YAML (%s): %s", libraryPrefix.ReplaceAllString(err.Error(), ""), remedy(lines[line-1]))
	case len(documents) > 1:
		return nil, Errorf(file, documents[1].Line, "a second YAML document starts here: remove the --- above it, and join the two")
	case len(documents) == 0:
		return nil, nil
	}
	return documents[0], nil
}

// IsNull reports whether a value was left out.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// Target returns what an alias stands for, and any other node as it is.
func Target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// decode returns the documents that are not empty.
func decode(text string) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text + "\n"))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !IsNull(root) {
			documents = append(documents, root)
		}
	}
}

var libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// faultyLine finds the shortest start of the file that fails as the whole does. The library's own
// number is missing for some faults, and for others is where the enclosing block began.
func faultyLine(lines []string) int {
	failure := func(count int) string {
		// The library words a fault differently if its block begins on the first line.
		_, err := decode("\n" + strings.Join(lines[:count], "\n"))
		return fmt.Sprint(err)
	}
	whole := failure(len(lines))
	return 1 + sort.Search(len(lines)-1, func(i int) bool { return failure(i+1) == whole })
}

func remedy(line string) string {
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		return "remove the ``` lines around the YAML"
	case strings.ContainsRune(line, '\u00A0'):
		return "replace this line's no-break spaces with ordinary ones"
	}
	return `check the indentation, close every quote and bracket, and put quotes around text that holds ": " or starts with * or @`
}
