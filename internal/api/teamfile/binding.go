package teamfile

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/yamltext"
)

// binding ties a Go variable to its form in the file.
type binding struct {
	read func(value)
	// write returns nil for what the file leaves out.
	write func() *yaml.Node
}

type field struct {
	key string
	binding
}

type fields []field

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// keyForm makes reportsTo, ReportsTo and reports_to one key.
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

// scalar takes a value as it is written, so that "no" and "1.10" stay text.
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

// spelt is text that is stored in the given spelling.
func spelt[T ~string](s *T, spell func(string) string) binding {
	return scalar(func(written string) error {
		*s = T(spell(written))
		return nil
	}, func() *yaml.Node {
		if *s == "" {
			return nil
		}
		return textNode(string(*s))
	})
}

func text(s *string) binding { return spelt(s, strings.TrimSpace) }

// verbatim is text that may be empty, or start or end with a space.
func verbatim(s *string) binding {
	b := spelt(s, func(written string) string { return written })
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

// dictionary is a mapping whose keys the user chooses.
func dictionary[K ~string, V any](all *map[K]V, spell func(string) string, bind func(*V) binding) binding {
	return binding{
		read: func(v value) {
			for _, e := range v.entries(spell) {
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
