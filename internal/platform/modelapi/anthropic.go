package modelapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"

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

// anthropicDelta is what Stream needs of the event that carries one token. The SDK's type has the fields of every kind
// of event, and takes several times as long to decode.
type anthropicDelta struct {
	Type  string `json:"type"`
	Index int64  `json:"index"`
	Delta struct {
		Text        string `json:"text"`
		Thinking    string `json:"thinking"`
		PartialJSON string `json:"partial_json"`
		Signature   string `json:"signature"`
	} `json:"delta"`
}

func (a *anthropicModel) Stream(ctx context.Context, req Request) (Reply, error) {
	var response *http.Response
	stream := a.messages.NewStreaming(ctx, a.params(req), option.WithResponseInto(&response))
	defer stream.Close()
	if err := stream.Err(); err != nil {
		return Reply{}, streamError(err)
	}

	reply := Reply{Message: chat.Message{Model: a.model}}
	var blocks []*anthropicBlock
	byIndex := map[int64]*anthropicBlock{}
	events := ssestream.NewDecoder(response)
	for events.Next() {
		name := events.Event().Type
		data := bytes.TrimSpace(events.Event().Data)
		if name == "error" {
			return Reply{}, anthropicError(data)
		}
		if name == "" || name == "ping" || len(data) == 0 {
			continue
		}

		var piece anthropicDelta
		err := json.Unmarshal(data, &piece)
		if piece.Type == "content_block_delta" {
			if err != nil {
				return Reply{}, streamError(err)
			}
			if block := byIndex[piece.Index]; block != nil {
				block.add(req, piece.Delta.Text, piece.Delta.Thinking)
				block.body.WriteString(piece.Delta.PartialJSON)
				block.signature += piece.Delta.Signature
			}
			continue
		}

		var event anthropic.MessageStreamEventUnion
		if err := json.Unmarshal(data, &event); err != nil {
			return Reply{}, streamError(err)
		}
		switch event.Type {
		case "message_start":
			usage := event.Message.Usage
			reply.Tokens = int(usage.InputTokens + usage.CacheReadInputTokens + usage.CacheCreationInputTokens)
		case "content_block_start":
			block := &anthropicBlock{start: event.ContentBlock, signature: event.ContentBlock.Signature}
			blocks = append(blocks, block)
			byIndex[event.Index] = block
			block.add(req, event.ContentBlock.Text, event.ContentBlock.Thinking)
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
	return Reply{}, streamError(events.Err())
}

// anthropicError returns the error for the data of an error event.
func anthropicError(data []byte) *Error {
	if !json.Valid(data) {
		return streamError(fmt.Errorf("an error event that is not JSON: %s", run.Headline(string(data), 300)))
	}
	return eventError(string(data))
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
