package teamfile

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Export returns a team as a team file that depends on no other file. The same team always gives the same bytes.
func Export(t Team) ([]byte, error) {
	root := t.fields().write()
	if root == nil {
		return nil, errors.New("there is no workspace to export")
	}
	if len(t) == 1 {
		root = orNull(t[0].fields().write())
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return nil, fmt.Errorf("write the team file: %w", err)
	}
	return out.Bytes(), nil
}

// textNode returns a string's node. It forces quotes on text that the library would write in a way that reads back
// differently.
func textNode(s string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	if s != strings.TrimSpace(s) || s == "<<" || strings.Contains(s, "\t\n") || strings.ContainsAny(s, "\u0085\u2028\u2029") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
