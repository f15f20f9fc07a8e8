package modelapi

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/shared"

	"github.com/dispatch/dispatch/internal/core/chat"
)

// completionParams builds the body of a Chat Completions request. It sets no limit on the reply's length,
// because servers disagree on that parameter's name, and each has a default that suits the model.
func (o *openAIModel) completionParams(req Request) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: o.model.Name(), Messages: o.turns(req)}
	// The gateway takes this out again for a server that refuses it.
	params.StreamOptions.IncludeUsage = openai.Bool(true)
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

// turns converts the system prompt and the conversation to Chat Completions messages.
func (o *openAIModel) turns(req Request) []openai.ChatCompletionMessageParamUnion {
	var turns []openai.ChatCompletionMessageParamUnion
	if req.System != "" {
		turns = append(turns, openai.SystemMessage(req.System))
	}
	// Only a user message can hold images, and it must not come between the tool results of one reply.
	// So the images are collected, and sent after the last of those results.
	var images []openai.ChatCompletionContentPartUnionParam
	for i, message := range req.Messages {
		switch {
		case message.IsReply():
			turns = append(turns, o.reply(message))
		case message.IsResult():
			result := *message.Blocks[0].Result
			if result.Image != nil {
				images = append(images, completionImage(result.Image))
			}
			turns = append(turns, openai.ToolMessage(result.Text, result.CallID))
		default:
			turns = append(turns, completionUserMessage(message))
		}
		resultFollows := i+1 < len(req.Messages) && req.Messages[i+1].IsResult()
		if len(images) > 0 && !resultFollows {
			turns = append(turns, openai.UserMessage(images))
			images = nil
		}
	}
	return turns
}

// reply converts an earlier reply of a model to an assistant message.
func (o *openAIModel) reply(message chat.Message) openai.ChatCompletionMessageParamUnion {
	var reply openai.ChatCompletionAssistantMessageParam
	// Some servers refuse an empty text beside tool calls.
	if text := message.Text(); strings.TrimSpace(text) != "" {
		reply.Content.OfString = openai.String(text)
	}
	if o.needsReasoning {
		reply.SetExtraFields(map[string]any{reasoningContent: ""})
	}
	for _, block := range message.Blocks {
		switch {
		case block.Call != nil:
			call := &openai.ChatCompletionMessageFunctionToolCallParam{
				ID:       block.Call.ID,
				Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: block.Call.Name, Arguments: string(block.Call.Object())},
			}
			if json.Valid([]byte(block.Call.Signature)) && message.Model == o.model {
				call.SetExtraFields(map[string]any{extraContent: json.RawMessage(block.Call.Signature)})
			}
			reply.ToolCalls = append(reply.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
		case block.Thinking == nil || block.Thinking.Format == reasoningItem || message.Model != o.model || o.refused[featureReasoning]:
			// The text was set above. Thinking is sent back only to the model and the API that produced it.
		case block.Thinking.Signature != "":
			reply.SetExtraFields(map[string]any{"reasoning_details": json.RawMessage(block.Thinking.Signature)})
		default:
			reply.SetExtraFields(map[string]any{block.Thinking.Format: block.Thinking.Text})
		}
	}
	return openai.ChatCompletionMessageParamUnion{OfAssistant: &reply}
}

// pdfName is the file name that OpenAI wants with a PDF. The message's text has the real one.
const pdfName = "attachment.pdf"

// completionUserMessage uses a list of parts only if there are images, since some servers take nothing but a string.
func completionUserMessage(message chat.Message) openai.ChatCompletionMessageParamUnion {
	var parts []openai.ChatCompletionContentPartUnionParam
	for _, block := range message.Blocks {
		if block.Image != nil {
			parts = append(parts, completionImage(block.Image))
		}
	}
	text := message.Text()
	if len(parts) == 0 {
		return openai.UserMessage(text)
	}
	if text != "" {
		parts = slices.Insert(parts, 0, openai.TextContentPart(text))
	}
	return openai.UserMessage(parts)
}

func completionImage(image *chat.Image) openai.ChatCompletionContentPartUnionParam {
	if image.IsPDF() {
		return openai.FileContentPart(openai.ChatCompletionContentPartFileFileParam{FileData: openai.String(dataURL(image)), Filename: openai.String(pdfName)})
	}
	return openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: dataURL(image)})
}
