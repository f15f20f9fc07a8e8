package provider

import (
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/shared"

	"github.com/dispatch/dispatch/internal/agent/harness/chat"
)

// completionParams sets no limit on the reply: servers disagree on its name, and each has a default that suits the model.
func (o *openAIModel) completionParams(req Request) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: o.model.Name(), Messages: o.turns(req)}
	if !o.refused[featureUsage] {
		params.StreamOptions.IncludeUsage = openai.Bool(true)
	}
	// OpenAI's newer models take tools on this API only with their reasoning turned off.
	if o.refused[featureEffort] {
		params.ReasoningEffort = shared.ReasoningEffortNone
	}
	// OpenRouter caches Anthropic's models only when asked. Other models cache by themselves.
	if strings.HasPrefix(o.model.Name(), "anthropic/") && !o.refused[featureCache] {
		params.SetExtraFields(map[string]any{featureCache: json.RawMessage(`{"type":"ephemeral"}`)})
	}
	for _, tool := range req.Tools {
		function := shared.FunctionDefinitionParam{Name: tool.Name, Description: openai.String(tool.Description)}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(function))
	}
	return params
}

func (o *openAIModel) turns(req Request) []openai.ChatCompletionMessageParamUnion {
	var turns []openai.ChatCompletionMessageParamUnion
	if req.System != "" {
		turns = append(turns, openai.SystemMessage(req.System))
	}
	// Only a user message can hold images, and it must not come between the results of one reply.
	var images []openai.ChatCompletionContentPartUnionParam
	for i, m := range req.Messages {
		switch {
		case m.IsReply():
			turns = append(turns, o.reply(m))
		case m.IsResult():
			result := *m.Blocks[0].Result
			if result.Image != nil && o.refused[featureImages] {
				result.Text += imageOmitted
			} else if result.Image != nil {
				images = append(images, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{
					URL: dataURL(result.Image),
				}))
			}
			turns = append(turns, openai.ToolMessage(result.Text, result.CallID))
		default:
			turns = append(turns, openai.UserMessage(m.Text()))
		}
		if len(images) > 0 && (i+1 == len(req.Messages) || !req.Messages[i+1].IsResult()) {
			turns, images = append(turns, openai.UserMessage(images)), nil
		}
	}
	return turns
}

func (o *openAIModel) reply(m chat.Message) openai.ChatCompletionMessageParamUnion {
	var reply openai.ChatCompletionAssistantMessageParam
	// Some servers refuse an empty text beside tool calls.
	if text := m.Text(); strings.TrimSpace(text) != "" {
		reply.Content.OfString = openai.String(text)
	}
	for _, b := range m.Blocks {
		switch {
		case b.Call != nil:
			call := &openai.ChatCompletionMessageFunctionToolCallParam{
				ID:       b.Call.ID,
				Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: b.Call.Name, Arguments: string(b.Call.Object())},
			}
			if b.Call.Signature != "" && m.Model == o.model {
				call.SetExtraFields(map[string]any{extraContent: json.RawMessage(b.Call.Signature)})
			}
			reply.ToolCalls = append(reply.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
		case b.Thinking == nil || b.Thinking.Format == reasoningItem || m.Model != o.model || o.refused[featureReasoning]:
		case b.Thinking.Signature != "":
			reply.SetExtraFields(map[string]any{"reasoning_details": json.RawMessage(b.Thinking.Signature)})
		default:
			reply.SetExtraFields(map[string]any{b.Thinking.Format: b.Thinking.Text})
		}
	}
	return openai.ChatCompletionMessageParamUnion{OfAssistant: &reply}
}
