package catalog

import (
	"slices"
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
	// MaxDollars is the highest.
	MaxDollars = 10_000
)

// file is a parsed price file.
type file struct {
	name     string
	models   map[string]Entry
	fallback *Rate
}

// parse reads a price file. Its errors are shown to the user, with the file's name and the line.
func parse(name string, text []byte) (file, error) {
	f := file{name: name, models: map[string]Entry{}}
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
			f.fallback, err = f.parseRate(key, value, nil)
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
	f.models[name], err = f.parseEntry(key, value)
	return err
}

// parseEntry reads a model's entry, which has prices, traits or both. owner is the YAML key that names the model.
func (f *file) parseEntry(owner, node *yaml.Node) (Entry, error) {
	var entry Entry
	prices := &yaml.Node{Kind: yaml.MappingNode}
	err := f.eachKey(node, func(name string, key, value *yaml.Node) (err error) {
		switch name {
		case "context":
			entry.Context, err = f.parseTokens(value)
		case "maxoutput":
			entry.MaxOutput, err = f.parseTokens(value)
		case "images":
			entry.Images, err = f.parseFlag(value)
		case "responses":
			entry.Responses, err = f.parseFlag(value)
		case "efforts":
			entry.Efforts, err = f.parseEfforts(value)
		default:
			prices.Content = append(prices.Content, key, value)
		}
		return err
	})
	if err != nil {
		return Entry{}, err
	}
	onlyTraits := len(prices.Content) == 0 && len(node.Content) > 0
	if onlyTraits {
		return entry, nil
	}
	entry.Price, err = f.parseRate(owner, prices, nil)
	return entry, err
}

// parseRate reads the prices in node. Errors about them point at the line of owner, the YAML key above them.
// If base is nil, they are a model's normal prices. Otherwise they are its long-context prices, and base has the normal ones.
func (f *file) parseRate(owner, node *yaml.Node, base *Rate) (*Rate, error) {
	rate := &Rate{}
	var input, output *float64
	err := f.eachKey(node, func(name string, key, value *yaml.Node) (err error) {
		switch {
		case name == "input":
			input, err = f.parseDollars(value)
		case name == "output":
			output, err = f.parseDollars(value)
		case name == "cacheread":
			rate.CacheRead, err = f.parseDollars(value)
		case name == "cachewrite":
			rate.CacheWrite, err = f.parseDollars(value)
		case name == "cachewritehour":
			rate.CacheWriteHour, err = f.parseDollars(value)
		case name == "long" && base == nil:
			rate.Long, err = f.parseRate(key, value, rate)
		case name == "above" && base != nil:
			var above int
			above, err = f.parseTokens(value)
			rate.Above = int64(above)
		default:
			err = f.errorAt(key, "unknown key %q: use input, output, cacheRead, cacheWrite, cacheWriteHour, and long with above; "+
				"a model also takes context, maxOutput, images, responses and efforts", key.Value)
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case input == nil:
		return nil, f.errorAt(owner, "%q has no input price: add one, or 0 if it is free", owner.Value)
	case output == nil:
		return nil, f.errorAt(owner, "%q has no output price: add one, or 0 if it is free", owner.Value)
	case base != nil && rate.Above == 0:
		return nil, f.errorAt(owner, "long has no above: add the prompt size, in tokens, past which it applies")
	}
	rate.Input = *input
	rate.Output = *output
	return rate, nil
}

func (f *file) parseFlag(node *yaml.Node) (*bool, error) {
	var flag bool
	if yamltext.IsNull(node) || yaml.Unmarshal([]byte(strings.ToLower(node.Value)), &flag) != nil || node.Kind != yaml.ScalarNode {
		return nil, f.errorAt(node, "%q is neither true nor false", node.Value)
	}
	return &flag, nil
}

// parseEfforts reads a list of levels in any order, and returns them from the lowest.
func (f *file) parseEfforts(node *yaml.Node) ([]run.Effort, error) {
	var written []string
	if node.Kind != yaml.SequenceNode || node.Decode(&written) != nil {
		return nil, f.errorAt(node, "efforts must be a list, such as [low, medium, high], or [] for a model that takes none")
	}
	levels := []run.Effort{}
	for _, text := range written {
		level := run.Effort(strings.ToLower(text))
		if err := level.Validate(); err != nil {
			return nil, f.errorAt(node, "%v", err)
		}
		levels = append(levels, level)
	}
	return slices.DeleteFunc(slices.Clone(run.Efforts), func(level run.Effort) bool { return !slices.Contains(levels, level) }), nil
}

// parseTokens reads a positive number of tokens.
func (f *file) parseTokens(node *yaml.Node) (int, error) {
	tokens, err := strconv.Atoi(node.Value)
	valid := err == nil && tokens > 0
	if !valid {
		return 0, f.errorAt(node, "%q is no number of tokens: write one such as 200000", node.Value)
	}
	return tokens, nil
}

// parseDollars reads a price in dollars per million tokens.
func (f *file) parseDollars(node *yaml.Node) (*float64, error) {
	dollars, err := strconv.ParseFloat(node.Value, 64)
	inRange := dollars >= minDollars && dollars <= MaxDollars
	valid := err == nil && (dollars == 0 || inRange)
	if !valid {
		return nil, f.errorAt(node, "%q is no price: write dollars per million tokens, such as 2.5, either 0 or from %v to %v",
			node.Value, minDollars, MaxDollars)
	}
	return &dollars, nil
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
