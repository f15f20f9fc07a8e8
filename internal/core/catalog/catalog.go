// Package catalog knows the models: their prices, their limits and their features. It does no I/O.
//
// It has three layers. The user's prices.yaml comes first, then additions.yaml, which is kept by hand,
// and then generated.json, which `make catalog` writes from a public list.
package catalog

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

var (
	//go:embed generated.json
	generated []byte
	//go:embed additions.yaml
	additions []byte
)

// Entry is what is known of one model. Any part may be missing.
type Entry struct {
	Price *Rate `json:"price,omitempty"`
	chat.Traits
	// Efforts are the levels of effort that the model takes, from the lowest. Nil means unknown, and empty means none.
	Efforts []run.Effort `json:"efforts,omitzero"`
	// Retires is the date, as in 2027-01-31, from which the provider no longer serves the model.
	Retires string `json:"retires,omitempty"`
}

// Or fills the missing parts of e from another entry. A price is taken whole, or not at all.
func (e Entry) Or(other Entry) Entry {
	e.Price = cmp.Or(e.Price, other.Price)
	e.Traits = e.Traits.Or(other.Traits)
	e.Retires = cmp.Or(e.Retires, other.Retires)
	if e.Efforts == nil {
		e.Efforts = other.Efforts
	}
	return e
}

// apiEfforts are the levels that each API has at all.
var apiEfforts = map[run.Provider][]run.Effort{
	run.Anthropic: {run.EffortLow, run.EffortMedium, run.EffortHigh, run.EffortXHigh, run.EffortMax},
	run.OpenAI:    run.Efforts,
	run.Gemini:    {run.EffortMinimal, run.EffortLow, run.EffortMedium, run.EffortHigh},
}

// Effort returns the level to ask of the entry's model in place of the wanted one, or "" if it takes none.
func (e Entry) Effort(model run.Model, wanted run.Effort) run.Effort {
	if e.Efforts != nil {
		wanted = wanted.Among(e.Efforts)
	}
	return wanted.Among(apiEfforts[model.API()])
}

// UsableEfforts returns those of the entry's levels that its model's API has too.
func (e Entry) UsableEfforts(model run.Model) []run.Effort {
	return slices.DeleteFunc(slices.Clone(e.Efforts), func(level run.Effort) bool { return e.Effort(model, level) != level })
}

// Generated is the content of generated.json.
type Generated struct {
	// Source names the list and its version. Date is the day on which the file was made from it.
	Source string `json:"source"`
	Date   string `json:"date"`
	// Models is keyed by PROVIDER/NAME, in lower case.
	Models map[string]Entry `json:"models"`
}

// Catalog holds the entries. It is safe for concurrent use.
type Catalog struct {
	// Source and Date are those of the generated layer.
	Source, Date string
	// user and builtIn map lower-case names, with or without their provider, to entries.
	user, builtIn map[string]Entry
	// fallback is the rate of a model that has no price.
	fallback *Rate
}

// Load builds the catalogue, with the text of a user's price file, which may be empty. The file's name is used only in errors.
func Load(name string, overrides []byte) (*Catalog, error) {
	var base Generated
	if err := json.Unmarshal(generated, &base); err != nil {
		return nil, fmt.Errorf("read the generated catalogue: %w", err)
	}
	ours, err := parse("the catalogue's additions", additions)
	if err != nil {
		return nil, err
	}
	user, err := parse(name, overrides)
	if err != nil {
		return nil, err
	}
	for key, entry := range ours.models {
		base.Models[key] = entry.Or(base.Models[key])
	}
	return &Catalog{
		Source:   base.Source,
		Date:     base.Date,
		user:     user.models,
		builtIn:  base.Models,
		fallback: cmp.Or(user.fallback, ours.fallback),
	}, nil
}

// Lookup returns all that is known of a model. That is the zero Entry for one that no layer lists.
func (c *Catalog) Lookup(model run.Model) Entry {
	return c.UserEntry(model).Or(c.BuiltInEntry(model))
}

// UserEntry returns what the user's own file says of a model.
func (c *Catalog) UserEntry(model run.Model) Entry {
	for _, spelling := range spellings(model) {
		for _, key := range []string{string(spelling), spelling.Name()} {
			if entry, found := c.user[key]; found {
				return entry
			}
		}
	}
	return Entry{}
}

// BuiltInEntry returns what the built-in layers say of a model. A cloud, a router or a proxy that has no entry
// of its own for the model is taken to serve it as its maker does.
func (c *Catalog) BuiltInEntry(model run.Model) Entry {
	var own Entry
	for _, spelling := range spellings(model) {
		own = own.Or(c.builtIn[string(spelling)])
	}
	var makers Entry
	for _, spelling := range spellings(model.Plain()) {
		name := makersName(spelling.Name())
		for _, maker := range []run.Provider{run.Anthropic, run.OpenAI, run.Gemini} {
			makers = makers.Or(c.builtIn[string(run.ModelOf(maker, name))])
		}
	}
	if model.Provider().IsCloud() {
		makers.Retires = "" // Each cloud retires models on its own schedule.
	}
	return own.Or(makers)
}

// releaseSuffix matches an ending that selects a release or variant of a model with the same price: a date, "latest" or "[1m]".
var releaseSuffix = regexp.MustCompile(`([-@]20\d\d-?\d\d-?\d\d|[-:]latest)?(\[1m\])?$`)

// spellings returns a model in lower case: first as it is, and then without a release suffix.
func spellings(model run.Model) []run.Model {
	exact := strings.ToLower(string(model))
	return []run.Model{run.Model(exact), run.Model(releaseSuffix.ReplaceAllString(exact, ""))}
}

// makersName turns a router's name for a model, such as "anthropic/claude-sonnet-5.5", into that of the model's maker.
func makersName(name string) string {
	name = name[strings.LastIndex(name, "/")+1:]
	if strings.HasPrefix(name, "claude-") {
		return strings.ReplaceAll(name, ".", "-")
	}
	return name
}

// Models lists the models of a provider that the catalogue names, in order of name.
func (c *Catalog) Models(provider run.Provider) []run.Model {
	var models []run.Model
	for _, key := range slices.Concat(slices.Collect(maps.Keys(c.user)), slices.Collect(maps.Keys(c.builtIn))) {
		if model := run.Model(key); model.Provider() == provider {
			models = append(models, model)
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}
