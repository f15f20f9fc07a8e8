package provider

import (
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/dispatch/dispatch/internal/agent/harness/chat"
)

// responseParams asks OpenAI to store nothing: the whole conversation goes with each request.
func (o *openAIModel) responseParams(req Request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{
		Model: o.model.Name(), Instructions: openai.String(req.System), Store: openai.Bool(false), PromptCacheKey: openai.String(o.cacheKey),
		Include: []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent},
	}
	if !o.refused[featureSummary] {
		params.Reasoning.Summary = shared.ReasoningSummaryAuto
	}
	for _, tool := range req.Tools {
		// Strict is this API's default, and would make every optional argument required.
		function := &responses.FunctionToolParam{Name: tool.Name, Description: openai.String(tool.Description), Strict: openai.Bool(false)}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		params.Tools = append(params.Tools, responses.ToolUnionParam{OfFunction: function})
	}
	for _, m := range req.Messages {
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, o.items(m)...)
	}
	return params
}

func (o *openAIModel) items(m chat.Message) (items []responses.ResponseInputItemUnionParam) {
	for _, b := range m.Blocks {
		var item responses.ResponseInputItemUnionParam
		switch {
		case b.Call != nil:
			item.OfFunctionCall = &responses.ResponseFunctionToolCallParam{CallID: b.Call.ID, Name: b.Call.Name, Arguments: string(b.Call.Object())}
		case b.Result != nil:
			item.OfFunctionCallOutput = o.output(*b.Result)
		case strings.TrimSpace(b.Text) != "":
			item.OfMessage = &responses.EasyInputMessageParam{Role: responses.EasyInputMessageRoleUser}
			if item.OfMessage.Content.OfString = openai.String(b.Text); m.IsReply() {
				item.OfMessage.Role, item.OfMessage.Phase = responses.EasyInputMessageRoleAssistant, responses.EasyInputMessagePhase(b.Phase)
			}
		case b.Thinking != nil && b.Thinking.Format == reasoningItem && m.Model == o.model && !o.refused[featureReasoning]:
			item.OfReasoning = &responses.ResponseReasoningItemParam{
				EncryptedContent: openai.String(b.Thinking.Signature), Summary: []responses.ResponseReasoningItemSummaryParam{},
			}
			// With an id, the API would look for the stored item that followed it.
			item.OfReasoning.SetExtraFields(map[string]any{"id": param.Omit})
		default:
			continue
		}
		items = append(items, item)
	}
	return items
}

func (o *openAIModel) output(r chat.Result) *responses.ResponseInputItemFunctionCallOutputParam {
	item := &responses.ResponseInputItemFunctionCallOutputParam{CallID: openai.String(r.CallID)}
	switch {
	case r.Image == nil:
		item.Output.OfString = openai.String(r.Text)
	case o.refused[featureImages]:
		item.Output.OfString = openai.String(r.Text + imageOmitted)
	default:
		item.Output.OfResponseFunctionCallOutputItemArray = responses.ResponseFunctionCallOutputItemListParam{
			{OfInputText: &responses.ResponseInputTextContentParam{Text: r.Text}},
			{OfInputImage: &responses.ResponseInputImageContentParam{ImageURL: openai.String(dataURL(r.Image))}},
		}
	}
	return item
}
