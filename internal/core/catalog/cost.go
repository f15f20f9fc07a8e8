package catalog

import (
	"math"
	"math/big"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	million = 1_000_000
	// maxTokens limits each token count of one call. Together with MaxDollars, it keeps costs and their sums from overflowing an int64.
	maxTokens = 1_000_000_000
)

// Tokens holds the token counts of one call.
type Tokens struct {
	run.Tokens
	// CacheWriteHour is the part of CacheWrite that is cached for an hour, which has a higher price.
	CacheWriteHour int64
}

// Rate holds the prices of one model, in dollars per million tokens. The cache prices are optional.
type Rate struct {
	Input          float64  `json:"input"`
	Output         float64  `json:"output"`
	CacheRead      *float64 `json:"cacheRead,omitempty"`
	CacheWrite     *float64 `json:"cacheWrite,omitempty"`
	CacheWriteHour *float64 `json:"cacheWriteHour,omitempty"`
	// Long is the long-context rate. It applies to the whole of a call whose prompt exceeds Long.Above tokens.
	Long  *Rate `json:"long,omitempty"`
	Above int64 `json:"above,omitempty"`
}

// Cost prices one call of a model. The result is marked Estimated if the model has no price.
func (c *Catalog) Cost(model run.Model, tokens Tokens) run.Usage {
	return c.CostAt(c.Lookup(model).Price, tokens)
}

// CostAt prices one call at a rate. If that is nil it uses the fallback rate, and marks the result Estimated.
func (c *Catalog) CostAt(rate *Rate, tokens Tokens) run.Usage {
	if rate != nil {
		return rate.cost(tokens)
	}
	usage := c.fallback.cost(tokens)
	usage.Estimated = true
	return usage
}

// Fallback returns the rate of a model that has no price.
func (c *Catalog) Fallback() Rate { return *c.fallback }

// cost prices one call, to the nearest micro-dollar. The result is marked Estimated if the input price had to stand in for a missing cache price.
func (r *Rate) cost(tokens Tokens) run.Usage {
	for _, count := range []*int64{&tokens.Input, &tokens.Output, &tokens.CacheRead, &tokens.CacheWrite} {
		*count = min(max(*count, 0), maxTokens)
	}
	cachedForHour := min(max(tokens.CacheWriteHour, 0), tokens.CacheWrite)
	promptTokens := tokens.Input + tokens.CacheRead + tokens.CacheWrite
	if r.Long != nil && promptTokens > r.Long.Above {
		r = r.Long
	}

	usage := run.Usage{Tokens: tokens.Tokens}
	// The sum is in millionths of a micro-dollar, which can overflow an int64.
	// It starts at one half, so that the division below rounds to the nearest.
	total := big.NewInt(million / 2)
	for _, item := range []struct {
		tokens  int64
		dollars *float64
	}{
		{tokens.Input, &r.Input},
		{tokens.Output, &r.Output},
		{tokens.CacheRead, r.CacheRead},
		{tokens.CacheWrite - cachedForHour, r.CacheWrite},
		{cachedForHour, r.CacheWriteHour},
	} {
		if item.dollars == nil {
			item.dollars = &r.Input
			usage.Estimated = usage.Estimated || (item.tokens > 0 && r.Input > 0)
		}
		microsPerMillion := int64(math.Round(*item.dollars * million))
		total.Add(total, new(big.Int).Mul(big.NewInt(item.tokens), big.NewInt(microsPerMillion)))
	}
	usage.CostMicros = total.Div(total, big.NewInt(million)).Int64()
	return usage
}
