package teamfile

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/yamltext"
)

// value is one node of the file that is being read.
type value struct {
	reader *reader
	node   *yaml.Node
	path   place
	line   int
}

func (v value) child(path place, line int, node *yaml.Node) value {
	v.reader.lines[path] = line
	return value{reader: v.reader, node: yamltext.Target(node), path: path, line: line}
}

func (v value) check(err error) {
	if err != nil {
		v.reader.fail(v.path, v.line, err)
	}
}

func (v value) failf(format string, args ...any) { v.check(run.Invalidf(format, args...)) }

// items returns the items of a list. A single item may be written without a list around it.
func (v value) items() []*yaml.Node {
	items := []*yaml.Node{v.node}
	if v.node.Kind == yaml.SequenceNode {
		items = slices.Clone(v.node.Content)
	}
	return slices.DeleteFunc(items, yamltext.IsNull)
}

// entry is one pair of a mapping. key is normalized, and written is the key's node as it is in the file.
type entry struct {
	key           string
	written, node *yaml.Node
}

// entries returns a mapping's pairs, with their keys normalized. After its own come those that it merges in with "<<" and
// does not set itself.
func (v value) entries(normalize func(string) string) []entry {
	if v.node.Kind != yaml.MappingNode {
		if !yamltext.IsNull(v.node) {
			v.failf(`expected keys with values here: write "key: value", with a space after the colon`)
		}
		return nil
	}
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		written := yamltext.Target(pair[0])
		key := normalize(written.Value)
		switch {
		case written.Tag == "!!merge":
			for _, base := range v.child(v.path, v.line, pair[1]).items() {
				merged = append(merged, v.child(v.path, v.line, base).entries(normalize)...)
			}
		case lines[key] != 0:
			v.reader.fail(v.path.key(key), written.Line, run.Invalidf(
				`%s is already set on line %d: keep one, or put "- " in front to start the next item of a list`, quoted(written.Value), lines[key]))
		default:
			lines[key] = written.Line
			own = append(own, entry{key, written, pair[1]})
		}
	}
	for _, e := range merged {
		if lines[e.key] == 0 {
			lines[e.key] = e.written.Line
			own = append(own, e)
		}
	}
	return own
}
