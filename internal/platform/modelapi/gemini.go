package modelapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
)

// geminiModel is a Provider on the Gemini API. Google's own SDK would bring its whole cloud client into the agent's program.
type geminiModel struct {
	config Config
	// noThoughts is set once the API has refused to summarise the model's thinking.
	noThoughts bool
}

// geminiChunk is one event of a reply.
type geminiChunk struct {
	Candidates []struct {
		Content       GeminiContent
		FinishReason  string
		FinishMessage string
	}
	PromptFeedback struct{ BlockReason string }
	UsageMetadata  struct{ TotalTokenCount int }
	Error          json.RawMessage
}

func (g *geminiModel) Adapt(complaint string) string {
	aboutThinking := strings.Contains(strings.ToLower(complaint), "thinking")
	if !aboutThinking || g.noThoughts {
		return ""
	}
	g.noThoughts = true
	return "not asking for summaries of the thinking"
}

func (g *geminiModel) Stream(ctx context.Context, req Request) (Reply, error) {
	response, err := g.send(ctx, req) //nolint:bodyclose // Closing the decoder closes it.
	if err != nil {
		return Reply{}, streamError(err)
	}
	events := ssestream.NewDecoder(response)
	defer events.Close()

	reply := Reply{Message: chat.Message{Model: g.config.Model}}
	var finish, detail string
	for events.Next() {
		data := bytes.TrimSpace(events.Event().Data)
		if len(data) == 0 {
			continue
		}
		var chunk geminiChunk
		if err := json.Unmarshal(data, &chunk); err != nil {
			return Reply{}, streamError(err)
		}
		if chunk.Error != nil {
			return Reply{}, eventError(string(data))
		}
		if chunk.PromptFeedback.BlockReason != "" {
			reply.Stop = Refused
			return reply, nil
		}
		reply.Tokens = max(reply.Tokens, chunk.UsageMetadata.TotalTokenCount)
		for _, candidate := range chunk.Candidates {
			for _, part := range candidate.Content.Parts {
				addGeminiPart(&reply.Message, req, part)
			}
			finish = cmp.Or(candidate.FinishReason, finish)
			detail = cmp.Or(candidate.FinishMessage, detail)
		}
	}
	if events.Err() != nil || finish == "" {
		return Reply{}, streamError(events.Err())
	}

	switch {
	case finish == "STOP":
	case finish == "MAX_TOKENS":
		reply.Stop = Cut
	case providererr.IsGeminiFilter(finish):
		reply.Stop = Refused
	default:
		// The usual cause is MALFORMED_FUNCTION_CALL, which another try tends to cure.
		return Reply{}, streamError(fmt.Errorf("it ended with %s %s", finish, run.Headline(detail, 200)))
	}
	return reply, nil
}

func (g *geminiModel) send(ctx context.Context, req Request) (*http.Response, error) {
	body, err := json.Marshal(g.params(req))
	if err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	address := g.config.Gateway + "/gemini/v1beta/models/" + url.PathEscape(g.config.Model.Name()) + ":streamGenerateContent?alt=sse"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Goog-Api-Key", g.config.Token)
	return g.config.client().Do(request)
}

// addGeminiPart adds a piece of a reply to its message, and reports text and thinking to the caller.
func addGeminiPart(message *chat.Message, req Request, part GeminiPart) {
	switch {
	case part.FunctionCall != nil:
		call := &chat.Call{
			ID:        part.FunctionCall.ID,
			Name:      part.FunctionCall.Name,
			Arguments: string(part.FunctionCall.Args),
			Signature: part.ThoughtSignature,
		}
		message.Blocks = append(message.Blocks, chat.Block{Call: call})
	case part.Thought:
		// This is only a summary, which the API does not need back.
		req.Delta(run.EventThinking, part.Text)
	case part.Text != "":
		req.Delta(run.EventText, part.Text)
		if last := len(message.Blocks) - 1; last >= 0 && message.Blocks[last].Call == nil {
			message.Blocks[last].Text += part.Text
		} else {
			message.Blocks = append(message.Blocks, chat.Block{Text: part.Text})
		}
	}
}
