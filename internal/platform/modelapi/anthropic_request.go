package modelapi

import (
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/dispatch/dispatch/internal/core/chat"
)

// params builds the body of a Messages API request.
func (a *anthropicModel) params(req Request) anthropic.MessageNewParams {
	params := anthropic.MessageNewParams{Model: a.model.Name(), MaxTokens: a.maxTokens, Messages: a.turns(req.Messages)}
	if strings.TrimSpace(req.System) != "" {
		params.System = []anthropic.TextBlockParam{{Text: req.System}}
	}
	for _, tool := range req.Tools {
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description),
			InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.Schema),
		}})
	}
	switch a.thinking {
	case thinkingAdaptive:
		params.Thinking.OfAdaptive = &anthropic.ThinkingConfigAdaptiveParam{Display: anthropic.ThinkingConfigAdaptiveDisplaySummarized}
	case thinkingBudget:
		params.Thinking = anthropic.ThinkingConfigParamOfEnabled(a.maxTokens / 2)
	case thinkingOff:
	}
	// Only the request for a summary has no tools. No later request shares its prefix, so caching it would waste money.
	if !a.noCache && len(req.Tools) > 0 {
		markCache(&params)
	}
	return params
}

// markCache sets the four breakpoints that the API allows: after the tools,
// after the system prompt, where the last request ended, and where this one does.
func markCache(params *anthropic.MessageNewParams) {
	mark := anthropic.NewCacheControlEphemeralParam()
	params.Tools[len(params.Tools)-1].OfTool.CacheControl = mark
	if len(params.System) > 0 {
		params.System[0].CacheControl = mark
	}
	last := len(params.Messages) - 1
	for _, turn := range []int{last - 2, last} {
		if turn < 0 || params.Messages[turn].OfUser == nil {
			continue
		}
		content := params.Messages[turn].OfUser.Content
		if control := content[len(content)-1].GetCacheControl(); control != nil {
			*control = mark
		}
	}
}

// turns converts a conversation, and merges consecutive messages of the same side so that the roles alternate.
func (a *anthropicModel) turns(messages []chat.Message) []anthropic.MessageParam {
	var turns []anthropic.MessageParam
	for _, message := range messages {
		var last anthropic.MessageParam
		if len(turns) > 0 {
			last = turns[len(turns)-1]
		}
		content := a.content(message)
		if len(content) == 0 {
			continue
		}
		switch {
		case message.IsReply() && last.OfAssistant != nil:
			last.OfAssistant.Content = append(last.OfAssistant.Content, content...)
		case message.IsReply():
			turns = append(turns, anthropic.NewAssistantMessage(content...))
		case last.OfUser != nil:
			last.OfUser.Content = append(last.OfUser.Content, content...)
		default:
			turns = append(turns, anthropic.NewUserMessage(content...))
		}
	}
	return turns
}

// content converts the blocks of one message, and leaves out those that the API would refuse.
func (a *anthropicModel) content(message chat.Message) []anthropic.ContentBlockParamUnion {
	var content []anthropic.ContentBlockParamUnion
	for _, block := range message.Blocks {
		switch {
		case block.Call != nil:
			content = append(content, anthropic.NewToolUseBlock(block.Call.ID, block.Call.Object(), block.Call.Name))
		case block.Result != nil:
			content = append(content, anthropicResult(*block.Result))
		case block.Image != nil && block.Image.IsPDF():
			content = append(content, anthropic.NewDocumentBlock(anthropic.Base64PDFSourceParam{Data: block.Image.Base64}))
		case block.Image != nil:
			content = append(content, anthropic.NewImageBlockBase64(block.Image.MediaType, block.Image.Base64))
		case strings.TrimSpace(block.Text) != "":
			content = append(content, anthropic.NewTextBlock(block.Text))
		case block.Thinking == nil || message.Model != a.model || a.thinking == thinkingOff || block.Thinking.Signature == "":
			// The API refuses blank text, and thinking that it cannot verify.
		case block.Thinking.Format == redactedThinking:
			content = append(content, anthropic.NewRedactedThinkingBlock(block.Thinking.Signature))
		default:
			content = append(content, anthropic.NewThinkingBlock(block.Thinking.Signature, block.Thinking.Text))
		}
	}
	return content
}

func anthropicResult(result chat.Result) anthropic.ContentBlockParamUnion {
	block := anthropic.NewToolResultBlock(result.CallID, result.Text, result.IsError)
	if result.Image != nil {
		image := anthropic.NewImageBlockBase64(result.Image.MediaType, result.Image.Base64).OfImage
		block.OfToolResult.Content = append(block.OfToolResult.Content, anthropic.ToolResultBlockParamContentUnion{OfImage: image})
	}
	return block
}
