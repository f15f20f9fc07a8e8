package provider

import (
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/dispatch/dispatch/internal/agent/harness/chat"
)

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
	// A request without tools asks for a summary, and nothing will read its cache.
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

// turns joins neighbouring messages of one side, so that roles alternate.
func (a *anthropicModel) turns(messages []chat.Message) []anthropic.MessageParam {
	var turns []anthropic.MessageParam
	for _, m := range messages {
		var last anthropic.MessageParam
		if len(turns) > 0 {
			last = turns[len(turns)-1]
		}
		switch content := a.content(m); {
		case len(content) == 0:
		case m.IsReply() && last.OfAssistant != nil:
			last.OfAssistant.Content = append(last.OfAssistant.Content, content...)
		case m.IsReply():
			turns = append(turns, anthropic.NewAssistantMessage(content...))
		case last.OfUser != nil:
			last.OfUser.Content = append(last.OfUser.Content, content...)
		default:
			turns = append(turns, anthropic.NewUserMessage(content...))
		}
	}
	return turns
}

func (a *anthropicModel) content(m chat.Message) []anthropic.ContentBlockParamUnion {
	var content []anthropic.ContentBlockParamUnion
	for _, b := range m.Blocks {
		switch {
		case b.Call != nil:
			content = append(content, anthropic.NewToolUseBlock(b.Call.ID, b.Call.Object(), b.Call.Name))
		case b.Result != nil:
			content = append(content, a.result(*b.Result))
		case strings.TrimSpace(b.Text) != "":
			content = append(content, anthropic.NewTextBlock(b.Text))
		case b.Thinking == nil || m.Model != a.model || a.thinking == thinkingOff || b.Thinking.Signature == "":
			// The API refuses blank text, and thinking that it cannot verify.
		case b.Thinking.Format == redacted:
			content = append(content, anthropic.NewRedactedThinkingBlock(b.Thinking.Signature))
		default:
			content = append(content, anthropic.NewThinkingBlock(b.Thinking.Signature, b.Thinking.Text))
		}
	}
	return content
}

func (a *anthropicModel) result(r chat.Result) anthropic.ContentBlockParamUnion {
	if r.Image != nil && a.noImages {
		r.Text, r.Image = r.Text+imageOmitted, nil
	}
	block := anthropic.NewToolResultBlock(r.CallID, r.Text, r.IsError)
	if r.Image != nil {
		image := anthropic.NewImageBlockBase64(r.Image.MediaType, r.Image.Base64).OfImage
		block.OfToolResult.Content = append(block.OfToolResult.Content, anthropic.ToolResultBlockParamContentUnion{OfImage: image})
	}
	return block
}
