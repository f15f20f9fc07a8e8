package modelapi

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// thinkingMode is how a model is asked to think. The modes are ordered: a model that refuses one is offered the next lower.
type thinkingMode int

const (
	thinkingOff thinkingMode = iota
	thinkingBudget
	thinkingAdaptive
)

const (
	// maxReplyTokens is the highest max_tokens that every model since Claude 3.7 accepts.
	maxReplyTokens = 32000
	// minReplyTokens leaves room for the smallest thinking budget.
	minReplyTokens = 2048
	// redactedThinking is the type of a content block that holds encrypted thinking.
	redactedThinking = "redacted_thinking"
)

// beforeAdaptive matches the models older than Claude 4.6, which lack adaptive thinking and need a token budget for it.
var beforeAdaptive = regexp.MustCompile(`claude-3|-4(-[015])?(-\d{8}|-latest)?$`)

// anthropicModel is a Provider on Anthropic's Messages API. Adapt lowers its settings when the API refuses them.
type anthropicModel struct {
	messages  anthropic.MessageService
	model     run.Model
	maxTokens int64
	thinking  thinkingMode
	noCache   bool
}

func newAnthropic(config Config) *anthropicModel {
	a := &anthropicModel{model: config.Model, maxTokens: maxReplyTokens, thinking: thinkingAdaptive}
	a.messages = anthropic.NewMessageService(
		option.WithBaseURL(config.Gateway+"/anthropic/"),
		option.WithAPIKey(config.Token),
		option.WithHTTPClient(config.client()),
		option.WithMaxRetries(0),
		option.WithoutOpenTelemetry(),
	)
	if beforeAdaptive.MatchString(config.Model.Name()) {
		a.thinking = thinkingBudget
	}
	if config.Traits.Context > 0 {
		// A reply may take a fifth of the context window.
		a.maxTokens = min(maxReplyTokens, max(minReplyTokens, int64(config.Traits.Context/5)))
	}
	if config.Traits.MaxOutput > 0 {
		a.maxTokens = min(a.maxTokens, int64(config.Traits.MaxOutput))
	}
	if a.maxTokens < minReplyTokens {
		a.thinking = thinkingOff
	}
	return a
}

func (a *anthropicModel) Adapt(complaint string) string {
	about := func(word string) bool { return strings.Contains(complaint, word) }
	switch {
	case about("max_tokens") && a.maxTokens/2 >= minReplyTokens:
		a.maxTokens /= 2
		return fmt.Sprintf("lowering max_tokens to %d", a.maxTokens)
	case about("thinking") && a.thinking > thinkingOff:
		a.thinking--
		return "asking for a plainer kind of thinking, or none"
	case about("cache_control") && !a.noCache:
		a.noCache = true
		return "turning prompt caching off"
	}
	return ""
}

// anthropicBlock is a content block that is still arriving.
type anthropicBlock struct {
	start     anthropic.ContentBlockStartEventContentBlockUnion
	body      strings.Builder
	signature string
}

func (a *anthropicModel) Stream(ctx context.Context, req Request) (Reply, error) {
	stream := a.messages.NewStreaming(ctx, a.params(req))
	defer stream.Close()
	reply := Reply{Message: chat.Message{Model: a.model}}
	var blocks []*anthropicBlock
	byIndex := map[int64]*anthropicBlock{}
	for stream.Next() {
		event := stream.Current()
		switch event.Type {
		case "message_start":
			usage := event.Message.Usage
			reply.Tokens = int(usage.InputTokens + usage.CacheReadInputTokens + usage.CacheCreationInputTokens)
		case "content_block_start":
			block := &anthropicBlock{start: event.ContentBlock, signature: event.ContentBlock.Signature}
			blocks = append(blocks, block)
			byIndex[event.Index] = block
			block.add(req, event.ContentBlock.Text, event.ContentBlock.Thinking)
		case "content_block_delta":
			if block := byIndex[event.Index]; block != nil {
				block.add(req, event.Delta.Text, event.Delta.Thinking)
				block.body.WriteString(event.Delta.PartialJSON)
				block.signature += event.Delta.Signature
			}
		case "message_delta":
			// Some servers only know the size of the prompt by now.
			usage := event.Usage
			reply.Tokens = max(reply.Tokens, int(usage.InputTokens+usage.CacheReadInputTokens+usage.CacheCreationInputTokens))
			reply.Tokens += int(usage.OutputTokens)
			reply.Stop = anthropicStops[event.Delta.StopReason]
		case "message_stop":
			for _, block := range blocks {
				reply.Blocks = append(reply.Blocks, block.finish())
			}
			return reply, nil
		}
	}
	if event, ok := errors.AsType[*anthropic.Error](stream.Err()); ok {
		return Reply{}, eventError(event.RawJSON())
	}
	return Reply{}, streamError(stream.Err())
}

// anthropicStops maps the API's stop reasons to ours. Any other reason means Finished.
var anthropicStops = map[anthropic.StopReason]Stop{
	anthropic.StopReasonMaxTokens:                  Cut,
	anthropic.StopReasonModelContextWindowExceeded: Cut,
	anthropic.StopReasonRefusal:                    Refused,
}

// add appends a piece of text or thinking to the block, and reports it to the caller.
func (b *anthropicBlock) add(req Request, text, thinking string) {
	b.body.WriteString(text + thinking)
	req.Delta(run.EventThinking, thinking)
	req.Delta(run.EventText, text)
}

// finish converts the complete block. A block of an unknown type becomes an empty one.
func (b *anthropicBlock) finish() chat.Block {
	switch b.start.Type {
	case "text":
		return chat.Block{Text: b.body.String()}
	case "thinking", redactedThinking:
		return chat.Block{Thinking: &chat.Thinking{Format: b.start.Type, Text: b.body.String(), Signature: b.signature + b.start.Data}}
	case "tool_use":
		arguments := b.body.String()
		if arguments == "" { // No deltas followed, so the first event holds all the arguments.
			arguments = b.start.JSON.Input.Raw()
		}
		return chat.Block{Call: &chat.Call{ID: b.start.ID, Name: b.start.Name, Arguments: arguments}}
	}
	return chat.Block{}
}
