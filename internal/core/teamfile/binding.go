package teamfile

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/yamltext"
)

// binding ties a Go variable to its form in the file, in both directions.
type binding struct {
	// read sets the variable from a value of the file, and reports any mistake to that value's reader.
	read func(value)
	// write returns the variable as YAML, or nil if the file should leave it out.
	write func() *yaml.Node
}

// field is a key of a mapping, with the binding of its value.
type field struct {
	key string
	binding
}

type fields []field

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// keyForm normalizes a key, so that reportsTo, ReportsTo and reports_to are all the same.
func keyForm(key string) string { return separators.Replace(strings.ToLower(key)) }

func (f fields) keys() []string {
	return namesOf(f, func(f field) string { return f.key })
}

func (f fields) object() binding { return binding{read: f.read, write: f.write} }

func (f fields) read(v value) {
	for _, e := range v.entries(keyForm) {
		if i := slices.IndexFunc(f, func(f field) bool { return keyForm(f.key) == e.key }); i >= 0 {
			f[i].read(v.child(v.path.key(f[i].key), e.written.Line, e.node))
		} else {
			v.reader.fail(v.path.key(e.key), e.written.Line, unknown("key", e.written.Value, f.keys()))
		}
	}
}

func (f fields) write() *yaml.Node {
	var content []*yaml.Node
	for _, field := range f {
		if node := field.write(); node != nil {
			content = append(content, textNode(field.key), node)
		}
	}
	return collection(yaml.MappingNode, content)
}

func collection(kind yaml.Kind, content []*yaml.Node) *yaml.Node {
	if len(content) == 0 {
		return nil
	}
	return &yaml.Node{Kind: kind, Content: content}
}

// scalar binds a single value. parse gets it exactly as it is written, so that YAML does not turn "no" or "1.10" into other
// types.
func scalar(parse func(string) error, write func() *yaml.Node) binding {
	return binding{write: write, read: func(v value) {
		switch {
		case v.node.Kind != yaml.ScalarNode:
			v.failf("%s takes one piece of text: put quotes around it, or start it with | and indent it below", v.path.last())
		case !yamltext.IsNull(v.node):
			v.check(parse(v.node.Value))
		}
	}}
}

// normalized binds text that is passed through normalize before it is stored.
func normalized[T ~string](s *T, normalize func(string) string) binding {
	return scalar(func(written string) error {
		*s = T(normalize(written))
		return nil
	}, func() *yaml.Node {
		if *s == "" {
			return nil
		}
		return textNode(string(*s))
	})
}

func text(s *string) binding { return normalized(s, strings.TrimSpace) }

// verbatim binds text that is kept exactly, even if it is empty, or starts or ends with a space.
func verbatim(s *string) binding {
	b := normalized(s, func(written string) string { return written })
	b.write = func() *yaml.Node { return textNode(*s) }
	return b
}

func list[T any](items *[]T, bind func(*T) binding) binding {
	return binding{
		read: func(v value) {
			for _, node := range v.items() {
				var item T
				bind(&item).read(v.child(v.path.index(len(*items)), node.Line, node))
				*items = append(*items, item)
			}
		},
		write: func() *yaml.Node {
			var content []*yaml.Node
			for i := range *items {
				content = append(content, orNull(bind(&(*items)[i]).write()))
			}
			return collection(yaml.SequenceNode, content)
		},
	}
}

// dictionary binds a mapping whose keys the user chooses.
func dictionary[K ~string, V any](all *map[K]V, normalize func(string) string, bind func(*V) binding) binding {
	return binding{
		read: func(v value) {
			for _, e := range v.entries(normalize) {
				if *all == nil {
					*all = map[K]V{}
				}
				var item V
				bind(&item).read(v.child(v.path.key(e.key), e.written.Line, e.node))
				(*all)[K(e.key)] = item
			}
		},
		write: func() *yaml.Node {
			var content []*yaml.Node
			for _, key := range slices.Sorted(maps.Keys(*all)) {
				item := (*all)[key]
				content = append(content, textNode(string(key)), orNull(bind(&item).write()))
			}
			return collection(yaml.MappingNode, content)
		},
	}
}

func orNull(node *yaml.Node) *yaml.Node {
	if node == nil {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	return node
}
