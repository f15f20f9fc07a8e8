package modelapi

import (
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/dispatch/dispatch/internal/core/chat"
)

// responseParams builds the body of a Responses API request. It asks OpenAI to store nothing, so it includes the whole conversation.
func (o *openAIModel) responseParams(req Request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{
		Model:          o.model.Name(),
		Instructions:   openai.String(req.System),
		Store:          openai.Bool(false),
		PromptCacheKey: openai.String(o.cacheKey),
		Include:        []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent},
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
	for _, message := range req.Messages {
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, o.items(message)...)
	}
	return params
}

// items converts one message to input items. Thinking is sent back only to the model that wrote it.
func (o *openAIModel) items(message chat.Message) (items []responses.ResponseInputItemUnionParam) {
	for _, block := range message.Blocks {
		var item responses.ResponseInputItemUnionParam
		switch {
		case block.Call != nil:
			item.OfFunctionCall = &responses.ResponseFunctionToolCallParam{CallID: block.Call.ID, Name: block.Call.Name, Arguments: string(block.Call.Object())}
		case block.Result != nil:
			item.OfFunctionCallOutput = callOutput(*block.Result)
		case block.Image != nil:
			item.OfMessage = &responses.EasyInputMessageParam{Type: responses.EasyInputMessageTypeMessage, Role: responses.EasyInputMessageRoleUser}
			item.OfMessage.Content.OfInputItemContentList = responses.ResponseInputMessageContentListParam{responsesImage(block.Image)}
		case strings.TrimSpace(block.Text) != "":
			// OpenAI can do without the type, but llama.cpp cannot.
			item.OfMessage = &responses.EasyInputMessageParam{Type: responses.EasyInputMessageTypeMessage, Role: responses.EasyInputMessageRoleUser}
			item.OfMessage.Content.OfString = openai.String(block.Text)
			if message.IsReply() {
				item.OfMessage.Role = responses.EasyInputMessageRoleAssistant
				item.OfMessage.Phase = responses.EasyInputMessagePhase(block.Phase)
			}
		case block.Thinking != nil && block.Thinking.Format == reasoningItem && message.Model == o.model && !o.refused[featureReasoning]:
			item.OfReasoning = &responses.ResponseReasoningItemParam{
				EncryptedContent: openai.String(block.Thinking.Signature), Summary: []responses.ResponseReasoningItemSummaryParam{},
			}
			// The id is omitted. Given one, the API would look in its storage for the item that followed this one.
			item.OfReasoning.SetExtraFields(map[string]any{"id": param.Omit})
		default:
			continue
		}
		items = append(items, item)
	}
	return items
}

// callOutput converts a tool's result.
func callOutput(result chat.Result) *responses.ResponseInputItemFunctionCallOutputParam {
	item := &responses.ResponseInputItemFunctionCallOutputParam{CallID: openai.String(result.CallID)}
	if result.Image == nil {
		item.Output.OfString = openai.String(result.Text)
		return item
	}
	item.Output.OfResponseFunctionCallOutputItemArray = responses.ResponseFunctionCallOutputItemListParam{
		{OfInputText: &responses.ResponseInputTextContentParam{Text: result.Text}},
		{OfInputImage: &responses.ResponseInputImageContentParam{ImageURL: openai.String(dataURL(result.Image))}},
	}
	return item
}

func responsesImage(image *chat.Image) responses.ResponseInputContentUnionParam {
	data := openai.String(dataURL(image))
	if image.IsPDF() {
		return responses.ResponseInputContentUnionParam{OfInputFile: &responses.ResponseInputFileParam{FileData: data, Filename: openai.String(pdfName)}}
	}
	return responses.ResponseInputContentUnionParam{OfInputImage: &responses.ResponseInputImageParam{ImageURL: data, Detail: responses.ResponseInputImageDetailAuto}}
}
