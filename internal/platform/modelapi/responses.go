package modelapi

import (
	"context"
	"errors"

	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// reasoningItem is the chat.Thinking format for the Responses API. The Signature holds the item's encrypted content.
const reasoningItem = "reasoning_item"

// streamResponse streams a reply from the Responses API.
func (o *openAIModel) streamResponse(ctx context.Context, req Request) (Reply, error) {
	stream := o.responses.NewStreaming(ctx, o.responseParams(req))
	defer stream.Close()
	reply := Reply{Message: chat.Message{Model: o.model}}
	for stream.Next() {
		event := stream.Current()
		switch event.Type {
		case "response.reasoning_summary_text.delta":
			req.Delta(run.EventThinking, event.Delta)
		case "response.reasoning_summary_part.added":
			if event.SummaryIndex > 0 {
				req.Delta(run.EventThinking, "\n\n")
			}
		case "response.output_text.delta":
			req.Delta(run.EventText, event.Delta)
		case "response.refusal.delta":
			req.Delta(run.EventText, event.Delta)
			reply.Stop = Refused
		case "response.output_item.done":
			reply.Blocks = append(reply.Blocks, blockOf(event.Item))
		case "response.completed", "response.incomplete":
			reply.Tokens = int(event.Response.Usage.TotalTokens)
			if reply.Stop != Refused {
				reply.Stop = stopOf(event.Response)
			}
			return reply, nil
		case "response.failed":
			return Reply{}, eventError(event.Response.RawJSON())
		case "error":
			return Reply{}, eventError(`{"error":` + event.RawJSON() + `}`)
		}
	}
	if event, ok := errors.AsType[*ssestream.StreamError](stream.Err()); ok {
		return Reply{}, eventError(string(event.Event.Data))
	}
	return Reply{}, streamError(stream.Err())
}

func stopOf(response responses.Response) Stop {
	switch {
	case response.IncompleteDetails.Reason == "content_filter":
		return Refused
	case response.Status == responses.ResponseStatusIncomplete:
		return Cut
	}
	return Finished
}

// blockOf converts a finished output item. An item of an unknown type becomes an empty block.
func blockOf(item responses.ResponseOutputItemUnion) chat.Block {
	switch item.Type {
	case "message":
		block := chat.Block{Phase: string(item.Phase)}
		for _, part := range item.AsMessage().Content {
			block.Text += part.Text
		}
		return block
	case "function_call":
		call := item.AsFunctionCall()
		return chat.Block{Call: &chat.Call{ID: call.CallID, Name: call.Name, Arguments: call.Arguments}}
	case "reasoning":
		// OpenAI is asked to store nothing, so a reasoning item can only be sent back if it carries its own content.
		if item.EncryptedContent != "" {
			return chat.Block{Thinking: &chat.Thinking{Format: reasoningItem, Signature: item.EncryptedContent}}
		}
	}
	return chat.Block{}
}
