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

// openAIModel is a Provider on an OpenAI-compatible API. It starts with Chat Completions, which every
// compatible server has. It switches to the Responses API when an error message says to, as OpenAI's
// does for the models that can only combine reasoning and tool calls there.
type openAIModel struct {
	completions openai.ChatCompletionService
	responses   responses.ResponseService
	model       run.Model
	// cacheKey sends the requests of one run to the same prompt cache.
	cacheKey string

	// onResponses is set while the Responses API is in use. triedResponses keeps the switch from happening twice.
	onResponses, triedResponses bool
	// refused holds the optional features that the API has complained about.
	refused map[string]bool
}

// These are the optional features. Each value is the word to look for in an error message about that feature.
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
		option.WithBaseURL(launch.Gateway + "/openai/v1/"),
		option.WithAPIKey(launch.Token),
		option.WithHTTPClient(client),
		option.WithMaxRetries(0),
	}
	return &openAIModel{
		completions: openai.NewChatCompletionService(options...),
		responses:   responses.NewResponseService(options...),
		model:       launch.Model,
		cacheKey:    launch.RunID,
		refused:     map[string]bool{},
	}
}

func (o *openAIModel) Stream(ctx context.Context, req Request) (Reply, error) {
	stream := o.streamCompletion
	if o.onResponses {
		stream = o.streamResponse
	}
	reply, err := stream(ctx, req)
	if failed, ok := errors.AsType[*Error](err); ok && o.switchAPI(failed) {
		return o.Stream(ctx, req)
	}
	return reply, err
}

// switchAPI changes between Chat Completions and Responses if the error calls for it, and reports whether it did.
func (o *openAIModel) switchAPI(failed *Error) bool {
	switch {
	case !failed.Rejected():
		return false
	case !o.triedResponses && strings.Contains(failed.Message, "v1/responses"):
		o.onResponses = true
		o.triedResponses = true
		return true
	case o.onResponses && failed.status == http.StatusNotFound:
		// A proxy passed on OpenAI's advice to use the Responses API, but does not serve that API itself.
		o.onResponses = false
		return true
	default:
		return false
	}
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
