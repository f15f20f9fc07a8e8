package modelapi

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/dispatch/dispatch/internal/core/chat"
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
	// needsReasoning is set once the API has demanded reasoning_content on every earlier reply, even where there was none.
	needsReasoning bool
}

// These are the optional features. Each value is the word to look for in an error message about that feature.
const (
	featureCache     = "cache_control"
	featureEffort    = "reasoning_effort"
	featureSummary   = "summar"
	featureReasoning = "reasoning"
)

// demandsReasoning matches the errors of DeepSeek and Kimi about a reply that was sent back without its reasoning.
var demandsReasoning = regexp.MustCompile(`(?i)reasoning_content.*(must be passed back|is missing|is required)|missing.*reasoning_content`)

func newOpenAI(config Config) *openAIModel {
	options := []option.RequestOption{
		option.WithBaseURL(config.Gateway + "/openai/v1/"),
		option.WithAPIKey(config.Token),
		option.WithHTTPClient(config.client()),
		option.WithMaxRetries(0),
	}
	return &openAIModel{
		completions: openai.NewChatCompletionService(options...),
		responses:   responses.NewResponseService(options...),
		model:       config.Model,
		cacheKey:    config.CacheKey,
		onResponses: config.Traits.NeedsResponses(),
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
	if demandsReasoning.MatchString(complaint) && !o.needsReasoning {
		o.needsReasoning = true
		return "sending reasoning_content with every earlier reply"
	}
	for _, feature := range []struct{ word, change string }{
		{featureCache, "turning prompt caching off"},
		{featureEffort, "turning reasoning off"},
		{featureSummary, "not asking for summaries of the reasoning"},
		{featureReasoning, "leaving out earlier reasoning"},
	} {
		if !o.refused[feature.word] && strings.Contains(strings.ToLower(complaint), feature.word) {
			o.refused[feature.word] = true
			return feature.change
		}
	}
	return ""
}

func dataURL(image *chat.Image) string { return "data:" + image.MediaType + ";base64," + image.Base64 }
