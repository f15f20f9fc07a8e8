package provider

import (
	"cmp"
	"context"
	"errors"

	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"

	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// reasoningItem is the Format of thinking whose Signature is the encrypted content of a Responses item.
const reasoningItem = "reasoning_item"

// respond streams a reply from the Responses API.
func (o *openAIModel) respond(ctx context.Context, req Request) (Reply, error) {
	stream := o.responses.NewStreaming(ctx, o.responseParams(req))
	defer stream.Close()
	reply := Reply{Message: chat.Message{Model: o.model}}
	for stream.Next() {
		switch event := stream.Current(); event.Type {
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
			reply.Tokens, reply.Stop = int(event.Response.Usage.TotalTokens), cmp.Or(reply.Stop, stopOf(event.Response))
			return reply, nil
		case "response.failed":
			return Reply{}, inStream(event.Response.RawJSON())
		case "error":
			return Reply{}, inStream(`{"error":` + event.RawJSON() + `}`)
		}
	}
	if event, ok := errors.AsType[*ssestream.StreamError](stream.Err()); ok {
		return Reply{}, inStream(string(event.Event.Data))
	}
	return Reply{}, broken(cmp.Or(stream.Err(), errUnfinished))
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
		// Nothing is stored at OpenAI, so only an item that carries its content can go back.
		if item.EncryptedContent != "" {
			return chat.Block{Thinking: &chat.Thinking{Format: reasoningItem, Signature: item.EncryptedContent}}
		}
	}
	return chat.Block{}
}
