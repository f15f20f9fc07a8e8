// Package chat is a conversation with a model, in terms that suit every provider.
// Its JSON form is what transcripts store.
package chat

import (
	"encoding/json"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Message is one of three things: a model's reply, a user's text, or the result of one tool call.
type Message struct {
	// Model is the model that wrote a reply. It is empty for any other message.
	Model  run.Model `json:"model,omitempty"`
	Blocks []Block   `json:"blocks"`
}

// Block is one part of a Message. It is text, thinking, a call, a result, or a picture or PDF from the user.
type Block struct {
	Text     string    `json:"text,omitempty"`
	Thinking *Thinking `json:"thinking,omitempty"`
	Call     *Call     `json:"call,omitempty"`
	Result   *Result   `json:"result,omitempty"`
	Image    *Image    `json:"image,omitempty"`
	// Phase is the Responses API's label for the text, such as commentary or final answer. It has to be sent back with the text.
	Phase string `json:"phase,omitempty"`
}

// Thinking is a model's reasoning. It is sent back only to the model that wrote it.
type Thinking struct {
	Text string `json:"text,omitempty"`
	// Format is the provider's name for this kind of reasoning.
	Format string `json:"format"`
	// Signature is opaque: the provider needs it back unchanged.
	Signature string `json:"signature,omitempty"`
}

// Call asks for a tool to be run.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is the text that the model wrote, which may not be valid JSON.
	Arguments string `json:"arguments"`
	// Signature is opaque: the provider needs it back unchanged.
	Signature string `json:"signature,omitempty"`
}

// Result answers a Call.
type Result struct {
	CallID  string `json:"callId"`
	Text    string `json:"text"`
	Image   *Image `json:"image,omitempty"`
	IsError bool   `json:"isError,omitempty"`
}

// Image is a picture. In a user's message it may also be a PDF.
type Image struct {
	MediaType string `json:"mediaType"`
	Base64    string `json:"base64"`
	// ID identifies one that is in a user's message. One in a Result goes by the id of its call.
	ID string `json:"id,omitempty"`
}

// IsPDF reports whether the image is a PDF, which APIs take in a form of its own.
func (i Image) IsPDF() bool { return i.MediaType == run.MediaPDF }

// Tool describes a tool to the model.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage
}

// User returns a message that holds a user's text.
func User(text string) Message { return Message{Blocks: []Block{{Text: text}}} }

// IsReply reports whether a model wrote the message.
func (m Message) IsReply() bool { return m.Model != "" }

// IsResult reports whether the message answers a tool call.
func (m Message) IsResult() bool {
	return slices.ContainsFunc(m.Blocks, func(block Block) bool { return block.Result != nil })
}

// Thought reports whether the message holds any thinking.
func (m Message) Thought() bool {
	return slices.ContainsFunc(m.Blocks, func(block Block) bool { return block.Thinking != nil })
}

// Text joins the message's visible text.
func (m Message) Text() string {
	var text []byte
	for _, block := range m.Blocks {
		text = append(text, block.Text...)
	}
	return string(text)
}

// Calls returns the message's tool calls, in order.
func (m Message) Calls() []*Call {
	var calls []*Call
	for _, block := range m.Blocks {
		if block.Call != nil {
			calls = append(calls, block.Call)
		}
	}
	return calls
}

// Object returns the arguments if they are a JSON object. Otherwise it wraps
// them in one, because providers refuse a history that holds anything else.
func (c Call) Object() json.RawMessage {
	var fields map[string]json.RawMessage
	err := json.Unmarshal([]byte(c.Arguments), &fields)
	isObject := err == nil && fields != nil // The JSON value null decodes to a nil map.
	if isObject {
		return json.RawMessage(c.Arguments)
	}
	wrapped, _ := json.Marshal(struct { // A string always encodes.
		Raw string `json:"raw"`
	}{c.Arguments})
	return wrapped
}
