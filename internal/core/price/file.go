package price

import (
	"math"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/yamltext"
)

const (
	maxFileBytes = 1 << 20
	// A price under minDollars was surely written per token.
	minDollars = 0.0001
	maxDollars = 10_000
)

// The keys of a rate, in lower case.
const (
	keyInput          = "input"
	keyOutput         = "output"
	keyCacheRead      = "cacheread"
	keyCacheWrite     = "cachewrite"
	keyCacheWriteHour = "cachewritehour"
)

type file struct {
	name     string
	models   map[string]*rate
	fallback *rate
}

func parse(name string, text []byte) (file, error) {
	f := file{name: name, models: map[string]*rate{}}
	if len(text) > maxFileBytes {
		return f, run.Invalidf("%s is over 1 MiB: list only the models that you use", name)
	}
	lines, err := yamltext.Lines(name, text)
	if err != nil {
		return f, err
	}
	root, err := yamltext.Parse(name, lines)
	if root == nil {
		return f, err
	}
	err = f.eachKey(root, func(name string, key, value *yaml.Node) (err error) {
		switch name {
		case "fallback":
			f.fallback, err = f.parseRate(key, value, false)
		case "models":
			err = f.eachKey(value, f.addModel)
		default:
			err = f.at(key, "unknown key %q: the file holds models and fallback", key.Value)
		}
		return err
	})
	return f, err
}

func (f *file) addModel(name string, key, value *yaml.Node) (err error) {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == '*' || unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
		return f.at(key, "%q is no model name: write it as for --model, with no space or pattern", key.Value)
	}
	f.models[name], err = f.parseRate(key, value, false)
	return err
}

// parseRate reads the prices under owner: those of a model, or of its long-context tier.
func (f *file) parseRate(owner, node *yaml.Node, tier bool) (*rate, error) {
	r := &rate{prices: map[string]int64{}}
	err := f.eachKey(node, func(name string, key, value *yaml.Node) (err error) {
		switch {
		case name == keyInput, name == keyOutput, name == keyCacheRead, name == keyCacheWrite, name == keyCacheWriteHour:
			r.prices[name], err = f.parseDollars(value)
		case name == "long" && !tier:
			r.long, err = f.parseRate(key, value, true)
		case name == "above" && tier:
			if r.above, err = strconv.ParseInt(value.Value, 10, 64); err != nil || r.above <= 0 {
				err = f.at(value, "%q is no number of tokens: write one such as 200000", value.Value)
			}
		default:
			err = f.at(key, "unknown key %q: use input, output, cacheRead, cacheWrite, cacheWriteHour, and long with above", key.Value)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range []string{keyInput, keyOutput} {
		if _, listed := r.prices[name]; !listed {
			return nil, f.at(owner, "%q has no %s price: add one, or 0 if it is free", owner.Value, name)
		}
	}
	if tier && r.above == 0 {
		return nil, f.at(owner, "long has no above: add the prompt size, in tokens, past which it applies")
	}
	return r, nil
}

func (f *file) parseDollars(node *yaml.Node) (int64, error) {
	dollars, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || dollars != 0 && !(dollars >= minDollars && dollars <= maxDollars) {
		return 0, f.at(node, "%q is no price: write dollars per million tokens, such as 2.5, either 0 or from %v to %v",
			node.Value, minDollars, maxDollars)
	}
	return int64(math.Round(dollars * million)), nil
}

// eachKey visits a mapping's keys by their lower-case names, and refuses one that comes twice.
func (f *file) eachKey(node *yaml.Node, visit func(name string, key, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode && !yamltext.IsNull(node) {
		return f.at(node, "expected lines of the form NAME: VALUE")
	}
	lines := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		name := strings.ToLower(strings.TrimSpace(key.Value))
		if line, seen := lines[name]; seen {
			return f.at(key, "%q is already on line %d: keep one of them", key.Value, line)
		}
		lines[name] = key.Line
		if err := visit(name, key, yamltext.Target(value)); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) at(node *yaml.Node, format string, args ...any) error {
	return yamltext.Errorf(f.name, node.Line, format, args...)
}
