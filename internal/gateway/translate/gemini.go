package translate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// upperCaseType matches a type in Gemini's own form of schema, which writes it in capitals.
var upperCaseType = regexp.MustCompile(`"type":\s*"[A-Z]+"`)

// Gemini is the Dialect of the Gemini API.
func Gemini(request gjson.Result, model string) (modelapi.Request, Writer) {
	var c conversation
	for _, text := range request.Get("systemInstruction.parts.#.text").Array() {
		c.addSystem(text.Str)
	}
	for _, function := range request.Get("tools.#.functionDeclarations|@flatten").Array() {
		schema := cmp.Or(function.Get("parametersJsonSchema").Raw, upperCaseType.ReplaceAllStringFunc(function.Get("parameters").Raw, strings.ToLower))
		c.addTool(function.Get("name").Str, function.Get("description").Str, gjson.Parse(schema))
	}

	reader := geminiReader{conversation: &c}
	for _, content := range request.Get("contents").Array() {
		for _, part := range content.Get("parts").Array() {
			reader.addPart(content.Get("role").Str == "model", part)
		}
	}
	return c.Request, geminiWriter{model: model}
}

// geminiReader pairs results with calls by their order, since Gemini's calls need not have ids.
type geminiReader struct {
	*conversation
	calls int
	// unanswered has the ids of the calls that have no result yet.
	unanswered []string
}

func (r *geminiReader) addPart(fromModel bool, part gjson.Result) {
	call, result := part.Get("functionCall"), part.Get("functionResponse")
	switch {
	case call.Exists():
		r.calls++
		id := call.Get("id").Str
		if !chat.PortableID(id) {
			id = fmt.Sprint("call_", r.calls)
		}
		r.unanswered = append(r.unanswered, id)
		r.addCall(id, call.Get("name").Str, cmp.Or(call.Get("args").Raw, "{}"))
	case result.Exists() && len(r.unanswered) > 0:
		response := result.Get("response")
		failure := response.Get("error")
		r.addResult(chat.Result{CallID: r.unanswered[0], Text: cmp.Or(response.Get("output").Str, failure.Str, response.Raw), IsError: failure.Exists()})
		r.unanswered = r.unanswered[1:]
	case part.Get("inlineData").Exists():
		r.addAttachment(part.Get("inlineData"))
	case !part.Get("thought").Bool():
		r.addText(fromModel, part.Get("text").Str)
	}
}

// addAttachment gives an image to the result before it, or else to the user. Any other file becomes a note.
func (r *geminiReader) addAttachment(blob gjson.Result) {
	var image *chat.Image
	if mediaType := blob.Get("mimeType").Str; strings.HasPrefix(mediaType, "image/") {
		image = &chat.Image{MediaType: mediaType, Base64: blob.Get("data").Str}
	}
	last := len(r.Messages) - 1
	if last < 0 || !r.Messages[last].IsResult() {
		r.addUserImage(image)
		return
	}
	result := r.Messages[last].Blocks[0].Result
	if result.Image != nil || image == nil {
		result.Text += "\n" + attachmentOmitted
		return
	}
	result.Image = image
}

type geminiWriter struct{ model string }

// envelope returns a reply or an event of one. ending and usage are further fields of the candidate and of the whole, with a comma before each.
func (w geminiWriter) envelope(parts []modelapi.GeminiPart, ending, usage string) string {
	content, _ := json.Marshal(modelapi.GeminiContent{Role: "model", Parts: parts}) // Strings and valid JSON always encode.
	return fmt.Sprintf(`{"modelVersion":%s,"candidates":[{"index":0,"content":%s%s}]%s}`, quote(w.model), content, ending, usage)
}

// last returns the end of a reply: the given text, the calls, the reason for stopping and the usage.
func (w geminiWriter) last(text string, reply Reply) string {
	parts := []modelapi.GeminiPart{}
	if text != "" {
		parts = append(parts, modelapi.GeminiPart{Text: text})
	}
	for _, call := range reply.Calls() {
		function := &modelapi.GeminiFunctionCall{ID: call.ID, Name: call.Name, Args: call.Object()}
		parts = append(parts, modelapi.GeminiPart{FunctionCall: function, ThoughtSignature: modelapi.GeminiUnsigned})
	}
	reason := "STOP"
	switch reply.Stop {
	case modelapi.Refused:
		reason = "SAFETY"
	case modelapi.Cut:
		reason = "MAX_TOKENS"
	}
	usage := fmt.Sprintf(`,"usageMetadata":{"promptTokenCount":%d,"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"totalTokenCount":%d}`,
		reply.promptTokens(), reply.Used.CacheRead, reply.Used.Output, reply.promptTokens()+reply.Used.Output)
	return w.envelope(parts, fmt.Sprintf(`,"finishReason":%q`, reason), usage)
}

func (w geminiWriter) Whole(reply Reply) []byte { return []byte(w.last(reply.Text(), reply)) }

func (geminiWriter) Begin() []byte { return nil }

func (w geminiWriter) Text(piece string) []byte {
	return data(w.envelope([]modelapi.GeminiPart{{Text: piece}}, "", ""))
}

func (w geminiWriter) End(reply Reply) []byte { return data(w.last("", reply)) }
