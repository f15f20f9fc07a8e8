// Package price turns a model call's tokens into whole micro-dollars. It does no I/O.
package price

import (
	_ "embed"
	"math/big"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

//go:embed prices.yaml
var builtIn []byte

const (
	million = 1_000_000
	// maxTokens bounds each count of one call. With maxDollars it keeps costs, and their sums, far inside an int64.
	maxTokens = 1_000_000_000
)

// Tokens is what one call used.
type Tokens struct {
	run.Tokens
	// CacheWriteHour is the part of CacheWrite that is kept for an hour.
	CacheWriteHour int64
}

// Table holds the prices. It is safe for concurrent use.
type Table struct {
	// layers holds the user's prices, then the built-in ones.
	layers   []map[string]*rate
	fallback *rate
}

// rate is micro-dollars per million tokens, by price key. A cache price may be missing.
type rate struct {
	prices map[string]int64
	// long replaces the rate for a whole call whose prompt has more than long.above tokens.
	long  *rate
	above int64
}

// Load lays the text of a user's price file, which may be empty, over the built-in prices. Errors name the file.
func Load(name string, overrides []byte) (*Table, error) {
	base, err := parse("the built-in prices", builtIn)
	if err != nil {
		return nil, err
	}
	user, err := parse(name, overrides)
	if err != nil {
		return nil, err
	}
	if user.fallback == nil {
		user.fallback = base.fallback
	}
	return &Table{layers: []map[string]*rate{user.models, base.models}, fallback: user.fallback}, nil
}

// snapshot is a suffix that names a release of a model, and never another model.
var snapshot = regexp.MustCompile(`([-@]20\d\d-?\d\d-?\d\d|[-:]latest)?(\[1m\])?$`)

func (t *Table) find(model run.Model) *rate {
	exact := run.Model(strings.ToLower(string(model)))
	undated := run.Model(snapshot.ReplaceAllString(string(exact), ""))
	for _, layer := range t.layers {
		for _, name := range []string{string(exact), exact.Name(), string(undated), undated.Name()} {
			if r := layer[name]; r != nil {
				return r
			}
		}
	}
	return nil
}

// Cost prices one call, to the nearest micro-dollar. It is Estimated if the
// fallback rate was used, or the input price in place of a missing cache price.
func (t *Table) Cost(model run.Model, tokens Tokens) run.Usage {
	for _, count := range []*int64{&tokens.Input, &tokens.Output, &tokens.CacheRead, &tokens.CacheWrite} {
		*count = min(max(*count, 0), maxTokens)
	}
	hour := min(max(tokens.CacheWriteHour, 0), tokens.CacheWrite)

	usage := run.Usage{Tokens: tokens.Tokens}
	r := t.find(model)
	if r == nil {
		r, usage.Estimated = t.fallback, true
	}
	if r.long != nil && tokens.Input+tokens.CacheRead+tokens.CacheWrite > r.long.above {
		r = r.long
	}
	total := big.NewInt(million / 2)
	for key, count := range map[string]int64{
		keyInput: tokens.Input, keyOutput: tokens.Output, keyCacheRead: tokens.CacheRead,
		keyCacheWrite: tokens.CacheWrite - hour, keyCacheWriteHour: hour,
	} {
		each, listed := r.prices[key]
		if !listed {
			each = r.prices[keyInput]
			usage.Estimated = usage.Estimated || count > 0 && each > 0
		}
		total.Add(total, new(big.Int).Mul(big.NewInt(count), big.NewInt(each)))
	}
	usage.CostMicros = total.Div(total, big.NewInt(million)).Int64()
	return usage
}
