package provider

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// openAIModel starts on Chat Completions, which every compatible server has. It moves to the Responses API
// when it is told to, as OpenAI does for the models that cannot reason and call tools otherwise.
type openAIModel struct {
	completions openai.ChatCompletionService
	responses   responses.ResponseService
	model       run.Model
	// cacheKey sends the requests of one run to the same prompt cache.
	cacheKey string

	onResponses, triedResponses bool
	// refused holds the optional features that the API has complained about.
	refused map[string]bool
}

// The optional features, each by the word that a complaint about it holds.
const (
	featureUsage     = "stream_options"
	featureCache     = "cache_control"
	featureEffort    = "reasoning_effort"
	featureSummary   = "summar"
	featureReasoning = "reasoning"
	featureImages    = "image"
)

func newOpenAI(launch adapter.Launch, client *http.Client) *openAIModel {
	options := []option.RequestOption{
		option.WithBaseURL(launch.Gateway + "/openai/v1/"), option.WithAPIKey(launch.Token), option.WithHTTPClient(client), option.WithMaxRetries(0),
	}
	return &openAIModel{
		completions: openai.NewChatCompletionService(options...), responses: responses.NewResponseService(options...),
		model: launch.Model, cacheKey: launch.RunID, refused: map[string]bool{},
	}
}

func (o *openAIModel) Stream(ctx context.Context, req Request) (Reply, error) {
	stream := o.complete
	if o.onResponses {
		stream = o.respond
	}
	reply, err := stream(ctx, req)
	switch failed, ok := errors.AsType[*Error](err); {
	case !ok || !failed.Rejected:
	case !o.triedResponses && strings.Contains(failed.Message, "v1/responses"):
		o.onResponses, o.triedResponses = true, true
		return o.Stream(ctx, req)
	case o.onResponses && failed.status == http.StatusNotFound: // a proxy passed on the advice, but lacks that API
		o.onResponses = false
		return o.Stream(ctx, req)
	}
	return reply, err
}

func (o *openAIModel) Adapt(complaint string) string {
	for _, feature := range []struct{ word, change string }{
		{featureUsage, "not asking for token counts"},
		{featureCache, "turning prompt caching off"},
		{featureEffort, "turning reasoning off"},
		{featureSummary, "not asking for summaries of the reasoning"},
		{featureReasoning, "leaving out earlier reasoning"},
		{featureImages, "leaving out images"},
	} {
		if !o.refused[feature.word] && strings.Contains(strings.ToLower(complaint), feature.word) {
			o.refused[feature.word] = true
			return feature.change
		}
	}
	return ""
}

func dataURL(image *chat.Image) string { return "data:" + image.MediaType + ";base64," + image.Base64 }
