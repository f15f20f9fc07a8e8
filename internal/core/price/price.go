// Package price computes the cost of a model call from its tokens, in whole micro-dollars. It does no I/O.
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
	// maxTokens limits each token count of one call. Together with maxDollars, it keeps costs and their sums from overflowing an int64.
	maxTokens = 1_000_000_000
)

// Tokens holds the token counts of one call.
type Tokens struct {
	run.Tokens
	// CacheWriteHour is the part of CacheWrite that is cached for an hour, which has a higher price.
	CacheWriteHour int64
}

// Table holds the prices. It is safe for concurrent use.
type Table struct {
	// layers maps lower-case model names to rates, in the order of lookup: the user's prices, then the built-in ones.
	layers []map[string]*rate
	// fallback is the rate of a model that no layer lists.
	fallback *rate
}

// rate holds the prices of one model.
type rate struct {
	// prices maps a key such as keyInput to micro-dollars per million tokens. The cache prices are optional.
	prices map[string]int64
	// long, if not nil, is the long-context rate. It applies to the whole of a call whose prompt exceeds long.above tokens.
	long  *rate
	above int64
}

// Load builds a table from the built-in prices and the text of a user's price file, which takes
// precedence and may be empty. The file's name is used only in error messages.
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

// releaseSuffix matches an ending that selects a release or variant of a model with the same price: a date, "latest" or "[1m]".
var releaseSuffix = regexp.MustCompile(`([-@]20\d\d-?\d\d-?\d\d|[-:]latest)?(\[1m\])?$`)

// find returns a model's rate, or nil if it is not listed. Within each layer it tries the
// name with and without the provider, first as given and then without a release suffix.
func (t *Table) find(model run.Model) *rate {
	exact := run.Model(strings.ToLower(string(model)))
	undated := run.Model(releaseSuffix.ReplaceAllString(string(exact), ""))
	for _, layer := range t.layers {
		for _, name := range []string{string(exact), exact.Name(), string(undated), undated.Name()} {
			if found := layer[name]; found != nil {
				return found
			}
		}
	}
	return nil
}

// Cost prices one call, to the nearest micro-dollar. The result is marked Estimated if the model is
// not listed, or if the input price had to stand in for a missing cache price.
func (t *Table) Cost(model run.Model, tokens Tokens) run.Usage {
	for _, count := range []*int64{&tokens.Input, &tokens.Output, &tokens.CacheRead, &tokens.CacheWrite} {
		*count = min(max(*count, 0), maxTokens)
	}
	cachedForHour := min(max(tokens.CacheWriteHour, 0), tokens.CacheWrite)

	usage := run.Usage{Tokens: tokens.Tokens}
	modelRate := t.find(model)
	if modelRate == nil {
		modelRate = t.fallback
		usage.Estimated = true
	}
	promptTokens := tokens.Input + tokens.CacheRead + tokens.CacheWrite
	if modelRate.long != nil && promptTokens > modelRate.long.above {
		modelRate = modelRate.long
	}

	counts := map[string]int64{
		keyInput:          tokens.Input,
		keyOutput:         tokens.Output,
		keyCacheRead:      tokens.CacheRead,
		keyCacheWrite:     tokens.CacheWrite - cachedForHour,
		keyCacheWriteHour: cachedForHour,
	}
	// The sum is in millionths of a micro-dollar, which can overflow an int64.
	// It starts at one half, so that the division below rounds to the nearest.
	total := big.NewInt(million / 2)
	for key, count := range counts {
		perMillion, listed := modelRate.prices[key]
		if !listed {
			perMillion = modelRate.prices[keyInput]
			if count > 0 && perMillion > 0 {
				usage.Estimated = true
			}
		}
		total.Add(total, new(big.Int).Mul(big.NewInt(count), big.NewInt(perMillion)))
	}
	usage.CostMicros = total.Div(total, big.NewInt(million)).Int64()
	return usage
}
