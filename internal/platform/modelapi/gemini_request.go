package modelapi

import (
	"encoding/json"
	"strings"

	"github.com/dispatch/dispatch/internal/core/chat"
)

// GeminiUnsigned is the signature that Gemini accepts for a tool call which another model has made.
const GeminiUnsigned = "skip_thought_signature_validator"

// GeminiContent is one turn of a conversation in the Gemini API.
type GeminiContent struct {
	Role  string       `json:"role,omitempty"`
	Parts []GeminiPart `json:"parts"`
}

// GeminiPart is one part of a turn: text, an image, a call or a result.
type GeminiPart struct {
	Text             string                  `json:"text,omitempty"`
	Thought          bool                    `json:"thought,omitempty"`
	ThoughtSignature string                  `json:"thoughtSignature,omitempty"`
	InlineData       *GeminiBlob             `json:"inlineData,omitempty"`
	FunctionCall     *GeminiFunctionCall     `json:"functionCall,omitempty"`
	FunctionResponse *GeminiFunctionResponse `json:"functionResponse,omitempty"`
}

// GeminiBlob is a file in base64.
type GeminiBlob struct {
	MimeType string `json:"mimeType"`
	Data     string `json:"data"`
}

// GeminiFunctionCall is a tool call.
type GeminiFunctionCall struct {
	ID   string          `json:"id,omitempty"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args,omitempty"`
}

// GeminiFunctionResponse is a tool's result.
type GeminiFunctionResponse struct {
	ID       string `json:"id,omitempty"`
	Name     string `json:"name"`
	Response struct {
		Output string `json:"output,omitempty"`
		Error  string `json:"error,omitempty"`
	} `json:"response"`
}

type geminiRequest struct {
	SystemInstruction *GeminiContent  `json:"systemInstruction,omitempty"`
	Contents          []GeminiContent `json:"contents"`
	Tools             []geminiTool    `json:"tools,omitempty"`
	GenerationConfig  struct {
		ThinkingConfig struct {
			IncludeThoughts bool `json:"includeThoughts"`
		} `json:"thinkingConfig,omitzero"`
	} `json:"generationConfig,omitzero"`
}

type geminiTool struct {
	FunctionDeclarations []geminiFunction `json:"functionDeclarations"`
}

type geminiFunction struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"parametersJsonSchema,omitempty"`
}

// params builds the body of a request.
func (g *geminiModel) params(req Request) geminiRequest {
	params := geminiRequest{Contents: g.turns(req.Messages)}
	params.GenerationConfig.ThinkingConfig.IncludeThoughts = !g.noThoughts
	if strings.TrimSpace(req.System) != "" {
		params.SystemInstruction = &GeminiContent{Parts: []GeminiPart{{Text: req.System}}}
	}
	var functions []geminiFunction
	for _, tool := range req.Tools {
		functions = append(functions, geminiFunction{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	if len(functions) > 0 {
		params.Tools = []geminiTool{{FunctionDeclarations: functions}}
	}
	return params
}

// turns converts a conversation. The results of one reply's calls must be in one turn, so consecutive messages of a side are merged.
func (g *geminiModel) turns(messages []chat.Message) []GeminiContent {
	var turns []GeminiContent
	toolOfCall := map[string]string{}
	for _, message := range messages {
		role := "user"
		if message.IsReply() {
			role = "model"
		}
		parts := g.parts(message, toolOfCall)
		last := len(turns) - 1
		switch {
		case len(parts) == 0:
		case last >= 0 && turns[last].Role == role:
			turns[last].Parts = append(turns[last].Parts, parts...)
		default:
			turns = append(turns, GeminiContent{Role: role, Parts: parts})
		}
	}
	return turns
}

// parts converts the blocks of one message. It notes the tool of each call in toolOfCall, for the call's result.
func (g *geminiModel) parts(message chat.Message, toolOfCall map[string]string) []GeminiPart {
	var parts []GeminiPart
	for _, block := range message.Blocks {
		switch {
		case block.Call != nil:
			part := GeminiPart{FunctionCall: &GeminiFunctionCall{ID: block.Call.ID, Name: block.Call.Name, Args: block.Call.Object()}}
			if message.Model == g.config.Model {
				part.ThoughtSignature = block.Call.Signature
			}
			// The first call of a reply must be signed, and the others never are.
			if part.ThoughtSignature == "" && block.Call == message.Calls()[0] {
				part.ThoughtSignature = GeminiUnsigned
			}
			toolOfCall[block.Call.ID] = block.Call.Name
			parts = append(parts, part)
		case block.Result != nil:
			result := &GeminiFunctionResponse{ID: block.Result.CallID, Name: toolOfCall[block.Result.CallID]}
			if block.Result.IsError {
				result.Response.Error = block.Result.Text
			} else {
				result.Response.Output = block.Result.Text
			}
			parts = append(parts, GeminiPart{FunctionResponse: result})
			if image := block.Result.Image; image != nil {
				parts = append(parts, GeminiPart{InlineData: &GeminiBlob{MimeType: image.MediaType, Data: image.Base64}})
			}
		case block.Image != nil:
			parts = append(parts, GeminiPart{InlineData: &GeminiBlob{MimeType: block.Image.MediaType, Data: block.Image.Base64}})
		case strings.TrimSpace(block.Text) != "":
			parts = append(parts, GeminiPart{Text: block.Text})
		}
	}
	return parts
}
