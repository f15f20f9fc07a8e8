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
	// minDollars is the lowest price per million tokens, other than zero. A lower one was surely written per token by mistake.
	minDollars = 0.0001
	maxDollars = 10_000
)

// These are the price keys of the YAML file, in lower case because keys are matched without regard to case.
const (
	keyInput          = "input"
	keyOutput         = "output"
	keyCacheRead      = "cacheread"
	keyCacheWrite     = "cachewrite"
	keyCacheWriteHour = "cachewritehour"
)

// file is a parsed price file.
type file struct {
	name     string
	models   map[string]*rate
	fallback *rate
}

// parse reads a price file. Its errors are shown to the user, with the file's name and the line.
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
	if err != nil {
		return f, err
	}
	if root == nil { // The file is empty.
		return f, nil
	}
	err = f.eachKey(root, func(name string, key, value *yaml.Node) (err error) {
		switch name {
		case "fallback":
			f.fallback, err = f.parseRate(key, value, false)
		case "models":
			err = f.eachKey(value, f.addModel)
		default:
			err = f.errorAt(key, "unknown key %q: the file holds models and fallback", key.Value)
		}
		return err
	})
	return f, err
}

func (f *file) addModel(name string, key, value *yaml.Node) (err error) {
	forbidden := func(r rune) bool { return r == '*' || unicode.IsSpace(r) || !unicode.IsPrint(r) }
	if name == "" || strings.ContainsFunc(name, forbidden) {
		return f.errorAt(key, "%q is no model name: write it as for --model, with no space or pattern", key.Value)
	}
	f.models[name], err = f.parseRate(key, value, false)
	return err
}

// parseRate reads the prices in node, which is the value of the key owner. They are a model's
// prices or, if tier is set, those of its long-context tier.
func (f *file) parseRate(owner, node *yaml.Node, tier bool) (*rate, error) {
	parsed := &rate{prices: map[string]int64{}}
	err := f.eachKey(node, func(name string, key, value *yaml.Node) (err error) {
		switch {
		case name == keyInput, name == keyOutput, name == keyCacheRead, name == keyCacheWrite, name == keyCacheWriteHour:
			parsed.prices[name], err = f.parseDollars(value)
		case name == "long" && !tier:
			parsed.long, err = f.parseRate(key, value, true)
		case name == "above" && tier:
			parsed.above, err = f.parseTokens(value)
		default:
			err = f.errorAt(key, "unknown key %q: use input, output, cacheRead, cacheWrite, cacheWriteHour, and long with above", key.Value)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range []string{keyInput, keyOutput} {
		if _, listed := parsed.prices[name]; !listed {
			return nil, f.errorAt(owner, "%q has no %s price: add one, or 0 if it is free", owner.Value, name)
		}
	}
	if tier && parsed.above == 0 {
		return nil, f.errorAt(owner, "long has no above: add the prompt size, in tokens, past which it applies")
	}
	return parsed, nil
}

// parseTokens reads a positive number of tokens.
func (f *file) parseTokens(node *yaml.Node) (int64, error) {
	tokens, err := strconv.ParseInt(node.Value, 10, 64)
	valid := err == nil && tokens > 0
	if !valid {
		return 0, f.errorAt(node, "%q is no number of tokens: write one such as 200000", node.Value)
	}
	return tokens, nil
}

// parseDollars reads a price in dollars, and returns it in micro-dollars.
func (f *file) parseDollars(node *yaml.Node) (int64, error) {
	dollars, err := strconv.ParseFloat(node.Value, 64)
	inRange := dollars >= minDollars && dollars <= maxDollars
	valid := err == nil && (dollars == 0 || inRange)
	if !valid {
		return 0, f.errorAt(node, "%q is no price: write dollars per million tokens, such as 2.5, either 0 or from %v to %v",
			node.Value, minDollars, maxDollars)
	}
	return int64(math.Round(dollars * million)), nil
}

// eachKey calls visit for each key of a mapping, with the key's name in lower case. A duplicate key is an error.
func (f *file) eachKey(node *yaml.Node, visit func(name string, key, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode && !yamltext.IsNull(node) {
		return f.errorAt(node, "expected lines of the form NAME: VALUE")
	}
	lines := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		name := strings.ToLower(strings.TrimSpace(key.Value))
		if line, seen := lines[name]; seen {
			return f.errorAt(key, "%q is already on line %d: keep one of them", key.Value, line)
		}
		lines[name] = key.Line
		if err := visit(name, key, yamltext.Target(value)); err != nil {
			return err
		}
	}
	return nil
}

// errorAt returns an error that names the file and the node's line.
func (f *file) errorAt(node *yaml.Node, format string, args ...any) error {
	return yamltext.Errorf(f.name, node.Line, format, args...)
}
