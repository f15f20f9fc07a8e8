package upstream

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// listTimeout is short, because a run's start may wait for the list.
	listTimeout  = 2 * time.Second
	maxListBytes = 16 << 20
)

// Served is a model that an endpoint says it serves, with whatever it says about it.
type Served struct {
	Model run.Model
	catalog.Entry
}

// Models asks the endpoint which models it serves. The clouds have no such list for inference, and give ErrNotServed.
func (e *Endpoint) Models(ctx context.Context) ([]Served, error) {
	if e.Provider.IsCloud() {
		return nil, ErrNotServed
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()

	request := Request{Method: http.MethodGet, Path: "/models"}
	switch e.Provider {
	case run.Anthropic:
		request.Path = "/v1/models"
		request.Query = url.Values{"limit": {"1000"}}
		request.Header = http.Header{versionHeader: {firstAPIVersion}}
	case run.Gemini:
		request.Path = "/v1beta/models"
		request.Query = url.Values{"pageSize": {"1000"}}
	}
	list, err := e.getJSON(ctx, request)
	if err != nil {
		return nil, err
	}

	// Most servers have the list under "data". Gemini has it under "models", and a few have nothing around it.
	entries := list
	if !list.IsArray() {
		entries = list.Get("data")
	}
	if !entries.IsArray() {
		entries = list.Get("models")
	}
	var served []Served
	for _, entry := range entries.Array() {
		name := cmp.Or(entry.Get("id").Str, strings.TrimPrefix(entry.Get("name").Str, "models/"))
		model := run.ModelOf(e.Provider, name)
		if model.Validate() == nil && name == run.Headline(name, 200) && canChat(name, entry) {
			served = append(served, Served{Model: model, Entry: entryOf(entry)})
		}
	}
	return served, nil
}

// getJSON returns the body of a successful response. Its errors quote neither the server nor the transport, which might repeat a key.
func (e *Endpoint) getJSON(ctx context.Context, request Request) (gjson.Result, error) {
	attempt, err := e.Send(ctx, request)
	if err != nil {
		if e.PublicOnly {
			return gjson.Result{}, fmt.Errorf("%s does not answer, or is not a public address", e.Address())
		}
		return gjson.Result{}, fmt.Errorf("%s does not answer", e.Address())
	}
	defer attempt.Response.Body.Close()
	if attempt.Response.StatusCode != http.StatusOK {
		return gjson.Result{}, fmt.Errorf("%s answers with HTTP %d", e.Address(), attempt.Response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(attempt.Response.Body, maxListBytes))
	if err != nil || !gjson.ValidBytes(body) {
		return gjson.Result{}, fmt.Errorf("%s answers with something other than a list of models", e.Address())
	}
	return gjson.ParseBytes(body), nil
}

// canChat reports false for a model that plainly does something else, such as embedding.
func canChat(name string, entry gjson.Result) bool {
	if methods := entry.Get("supportedGenerationMethods"); methods.Exists() {
		return strings.Contains(methods.Raw, `"generateContent"`)
	}
	otherJob := func(word string) bool { return strings.Contains(strings.ToLower(name), word) }
	return !slices.ContainsFunc([]string{"embed", "rerank", "whisper", "tts", "minilm"}, otherJob)
}

// entryOf reads a model's limits and prices from the fields that Anthropic, Gemini, OpenRouter, vLLM, llama.cpp and Groq use.
func entryOf(listed gjson.Result) catalog.Entry {
	tokens := func(paths ...string) int {
		for _, path := range paths {
			if count := listed.Get(path).Num; count >= 1 && count <= math.MaxInt32 {
				return int(count)
			}
		}
		return 0
	}
	return catalog.Entry{
		Price: priceOf(listed.Get("pricing")),
		Traits: chat.Traits{
			Context:   tokens("max_input_tokens", "inputTokenLimit", "max_model_len", "meta.n_ctx", "context_length", "context_window", "max_context_length"),
			MaxOutput: tokens("max_output_tokens", "max_tokens", "outputTokenLimit", "top_provider.max_completion_tokens", "max_completion_tokens"),
		},
	}
}

// priceOf reads OpenRouter's prices, which are strings of dollars per token. It returns nil for any others.
func priceOf(pricing gjson.Result) *catalog.Rate {
	perMillion := func(name string) *float64 {
		price := pricing.Get(name)
		dollars := math.Round(price.Float()*1e12) / 1e6
		// A router whose price depends on the model that it picks gives -1.
		plausible := dollars >= 0 && dollars <= catalog.MaxDollars
		if price.Type != gjson.String || !plausible {
			return nil
		}
		return &dollars
	}
	input, output := perMillion("prompt"), perMillion("completion")
	if input == nil || output == nil {
		return nil
	}
	return &catalog.Rate{Input: *input, Output: *output, CacheRead: perMillion("input_cache_read"), CacheWrite: perMillion("input_cache_write")}
}

// Lists keeps the endpoints' lists of models for a while. The zero value is ready to use.
type Lists struct{ kept expiring[[]Served] }

// Of returns the models that an endpoint serves. One on this machine is asked every time, since that costs little,
// and people restart such a server with another model.
func (l *Lists) Of(ctx context.Context, config Config) ([]Served, error) {
	endpoint, err := New(config)
	if err != nil {
		return nil, err
	}
	defer endpoint.Close()
	host := endpoint.base.Hostname()
	if config.PublicOnly || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return endpoint.Models(ctx)
	}
	return l.kept.get(config.ID(), func() ([]Served, error) { return endpoint.Models(ctx) })
}
