package main

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// selections says which of the list's models are taken, and under which of our providers.
// The first group of each pattern is the provider's own name for the model.
var selections = []struct {
	// listedBy matches the list's name for a provider.
	listedBy *regexp.Regexp
	key      *regexp.Regexp
	provider run.Provider
}{
	{regexp.MustCompile(`^anthropic$`), regexp.MustCompile(`^(claude-[\w-]+)$`), run.Anthropic},
	{regexp.MustCompile(`^openai$`), regexp.MustCompile(`^((?:gpt-\d|o\d)[\w.-]*)$`), run.OpenAI},
	{regexp.MustCompile(`^(deepseek|xai)$`), regexp.MustCompile(`^\w+/(deepseek-(?:flash|chat|reasoner|v[4-9])[\w.-]*|grok-[\w.-]+)$`), run.OpenAI},
	{regexp.MustCompile(`^gemini$`), regexp.MustCompile(`^gemini/(gemini-\d[\w.-]*)$`), run.Gemini},
	{regexp.MustCompile(`^bedrock(_converse)?$`), regexp.MustCompile(`^([a-z-]+\.anthropic\.claude-[\w:-]+)$`), run.Bedrock},
	{regexp.MustCompile(`^vertex_ai`), regexp.MustCompile(`^vertex_ai/(claude-[\w-]+(?:@\d{8})?|gemini-\d[\w.-]*)$`), run.Vertex},
}

// notForCoding matches the models for speech, images and search.
var notForCoding = regexp.MustCompile(`audio|realtime|search|tts|image|transcribe|live|computer-use`)

// modelOf returns our name for an entry of the list, and whether the catalogue should have it.
func modelOf(key string, listed gjson.Result) (run.Model, bool) {
	mode := listed.Get("mode").Str
	usable := (mode == "chat" || mode == "responses") && listed.Get("supports_function_calling").Bool()
	priced := listed.Get("input_cost_per_token").Num > 0 && listed.Get("output_cost_per_token").Num > 0
	if !usable || !priced || notForCoding.MatchString(key) {
		return "", false
	}
	for _, selection := range selections {
		groups := selection.key.FindStringSubmatch(key)
		if groups != nil && selection.listedBy.MatchString(listed.Get("litellm_provider").Str) {
			return run.ModelOf(selection.provider, groups[1]), true
		}
	}
	return "", false
}

func entryOf(model run.Model, listed gjson.Result) catalog.Entry {
	entry := catalog.Entry{
		Price:   priceOf(listed),
		Retires: listed.Get("deprecation_date").Str,
		Traits: chat.Traits{
			Context:   int(listed.Get("max_input_tokens").Int()),
			MaxOutput: int(listed.Get("max_output_tokens").Int()),
		},
	}
	if vision := listed.Get("supports_vision"); vision.Exists() {
		entry.Images = new(vision.Bool())
	}
	if listed.Get("mode").Str == "responses" && model.API() == run.OpenAI {
		entry.Responses = new(true)
	}
	// A cloud's model takes the levels of its maker's entry, which the list describes best.
	if !model.Provider().IsCloud() {
		entry.Efforts = effortsOf(model, listed)
	}
	return entry
}

// longTier matches the key of a long-context input price. Its groups are the suffix of that tier's keys, and its size in thousands.
var longTier = regexp.MustCompile(`^input_cost_per_token(_above_(\d+)k_tokens)$`)

func priceOf(listed gjson.Result) *catalog.Rate {
	rate := rateOf(listed, "")
	for key := range listed.ForEach {
		groups := longTier.FindStringSubmatch(key.Str)
		if groups == nil {
			continue
		}
		thousands, _ := strconv.ParseInt(groups[2], 10, 64) // The pattern allows only digits.
		rate.Long = rateOf(listed, groups[1])
		rate.Long.Above = thousands * 1000
	}
	return rate
}

// rateOf reads the prices whose keys end in suffix. A tier that lacks a price has the basic one.
func rateOf(listed gjson.Result, suffix string) *catalog.Rate {
	perMillion := func(key string) *float64 {
		for _, name := range []string{key + suffix, key} {
			if price := listed.Get(name); price.Type == gjson.Number {
				return new(math.Round(price.Num*1e12) / 1e6)
			}
		}
		return nil
	}
	return &catalog.Rate{
		Input:          *perMillion("input_cost_per_token"),
		Output:         *perMillion("output_cost_per_token"),
		CacheRead:      perMillion("cache_read_input_token_cost"),
		CacheWrite:     perMillion("cache_creation_input_token_cost"),
		CacheWriteHour: perMillion("cache_creation_input_token_cost_above_1hr"),
	}
}

// effortsOf returns the levels that a model takes. One that takes any has low, medium and high, unless the list denies it.
func effortsOf(model run.Model, listed gjson.Result) []run.Effort {
	takesEffort := listed.Get("supports_reasoning").Bool()
	switch model.API() {
	case run.Anthropic:
		takesEffort = listed.Get("supports_output_config").Bool() || listed.Get("supports_adaptive_thinking").Bool()
	case run.Gemini:
		// Before Gemini 3, a model takes a budget of tokens in place of a level.
		takesEffort = takesEffort && !strings.HasPrefix(model.Name(), "gemini-2")
	}
	levels := []run.Effort{}
	if !takesEffort {
		return levels
	}
	for _, level := range run.Efforts {
		supported := listed.Get("supports_" + string(level) + "_reasoning_effort")
		usual := level == run.EffortLow || level == run.EffortMedium || level == run.EffortHigh
		if supported.Bool() || (usual && !supported.Exists()) {
			levels = append(levels, level)
		}
	}
	return levels
}
