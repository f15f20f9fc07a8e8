// Package yamltext decodes the text of files that people edit by hand, and parses the YAML in them.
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

// Errorf returns an error about one line of a file, in the form FILE:LINE: MESSAGE.
func Errorf(file string, line int, format string, args ...any) error {
	return run.Invalidf("%s:%d: %s", file, line, fmt.Sprintf(format, args...))
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Lines splits a file into lines, and removes what varies between editors: the BOM, line endings and trailing spaces.
// It also accepts UTF-16 with a BOM. The file's name is used only in errors.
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
		reason := libraryPrefix.ReplaceAllString(err.Error(), "")
		return nil, Errorf(file, line, "not valid YAML (%s): %s", reason, remedy(lines[line-1]))
	case len(documents) > 1:
		return nil, Errorf(file, documents[1].Line, "a second YAML document starts here: remove the --- above it, and join the two")
	case len(documents) == 0:
		return nil, nil
	}
	return documents[0], nil
}

// IsNull reports whether a value was left out.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// Target returns the node that an alias refers to. It returns any other node unchanged.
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
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !IsNull(root) {
			documents = append(documents, root)
		}
	}
}

// libraryPrefix matches the start of the YAML library's errors, whose line number faultyLine replaces.
var libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// faultyLine returns the number of the line with the syntax error. It searches for the shortest prefix of the file
// that fails with the same error as the whole. The library's own line number is missing for some errors,
// and for others is the start of the enclosing block.
func faultyLine(lines []string) int {
	failure := func(count int) string {
		// A blank line goes in front, because the library words an error differently if its block begins on the first line.
		_, err := decode("\n" + strings.Join(lines[:count], "\n"))
		return fmt.Sprint(err)
	}
	whole := failure(len(lines))
	return 1 + sort.Search(len(lines)-1, func(i int) bool { return failure(i+1) == whole })
}

// remedy guesses from the faulty line what the user has to change.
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
