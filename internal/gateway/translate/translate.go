// Package translate lets a model answer an agent that speaks another API. It reads the agent's request into a
// conversation that suits every provider, and writes the model's reply as the agent's own API would have.
//
// Text, tools, tool calls, their results and the images in those are carried over. Thinking is not shown to the
// agent, because the agent would send it on to its own model, which refuses thinking that it has not signed.
package translate

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// Dialect reads a request of one API. It returns the conversation, and the Writer for the reply to it.
type Dialect func(request gjson.Result, model string) (modelapi.Request, Writer)

// Writer writes one reply: either with Whole, or as a stream with Begin, any number of Text, and End.
type Writer interface {
	Whole(Reply) []byte
	Begin() []byte
	Text(piece string) []byte
	// End finishes a stream whose text has been written.
	End(Reply) []byte
}

// Reply is a model's complete answer, with the tokens that it took.
type Reply struct {
	modelapi.Reply
	Used run.Tokens
}

// promptTokens counts the whole prompt, with its cached parts.
func (r Reply) promptTokens() int64 { return r.Used.Input + r.Used.CacheRead + r.Used.CacheWrite }

const (
	// earlierModel marks the replies in a request. Whichever model wrote them, their signatures have been left behind.
	earlierModel run.Model = "earlier/model"
	// attachmentOmitted stands for a part of a message that cannot be carried over.
	attachmentOmitted = "[An attachment is not shown: the model in use now cannot be given it.]"
	noOutput          = "(no output)"
)

// conversation builds the messages of a request.
type conversation struct{ modelapi.Request }

func (c *conversation) addSystem(text string) {
	c.System = strings.TrimSpace(c.System + "\n\n" + text)
}

func (c *conversation) addTool(name, description string, schema gjson.Result) {
	raw := schema.Raw
	if !schema.IsObject() {
		raw = `{"type":"object","properties":{}}`
	}
	c.Tools = append(c.Tools, chat.Tool{Name: name, Description: description, Schema: json.RawMessage(raw)})
}

func (c *conversation) addUserText(text string) {
	if strings.TrimSpace(text) != "" {
		c.Messages = append(c.Messages, chat.User(text))
	}
}

// addToReply adds text or a call to the reply at the end of the conversation, and starts a reply if there is none.
func (c *conversation) addToReply(block chat.Block) {
	if block.Call == nil && strings.TrimSpace(block.Text) == "" {
		return
	}
	if len(c.Messages) == 0 || !c.Messages[len(c.Messages)-1].IsReply() {
		c.Messages = append(c.Messages, chat.Message{Model: earlierModel})
	}
	last := &c.Messages[len(c.Messages)-1]
	last.Blocks = append(last.Blocks, block)
}

// addText adds the text of a message whose role may be the model's.
func (c *conversation) addText(fromModel bool, text string) {
	if fromModel {
		c.addToReply(chat.Block{Text: text})
	} else {
		c.addUserText(text)
	}
}

func (c *conversation) addCall(id, name, arguments string) {
	c.addToReply(chat.Block{Call: &chat.Call{ID: id, Name: name, Arguments: arguments}})
}

func (c *conversation) addResult(result chat.Result) {
	if strings.TrimSpace(result.Text) == "" {
		result.Text = noOutput
	}
	c.Messages = append(c.Messages, chat.Message{Blocks: []chat.Block{{Result: &result}}})
}

// readContent reads content that is a string or a list of parts, as Anthropic's and OpenAI's APIs both have it.
// It returns the text and the first image. Any other attachment becomes a note in the text.
func readContent(content gjson.Result) (string, *chat.Image) {
	if !content.IsArray() {
		return content.Str, nil
	}
	var texts []string
	var first *chat.Image
	for _, part := range content.Array() {
		image := readImage(part)
		switch {
		case part.Get("text").Exists():
			texts = append(texts, part.Get("text").Str)
		case image != nil && first == nil:
			first = image
		default:
			texts = append(texts, attachmentOmitted)
		}
	}
	return strings.Join(texts, "\n"), first
}

// readText is readContent for a message that cannot hold an image.
func readText(content gjson.Result) string {
	text, image := readContent(content)
	if image != nil {
		text += "\n" + attachmentOmitted
	}
	return text
}

// readImage returns the image in a part, or nil if the part is none or only has its address.
func readImage(part gjson.Result) *chat.Image {
	if part.Get("type").Str == "image" && part.Get("source.data").Exists() {
		return &chat.Image{MediaType: part.Get("source.media_type").Str, Base64: part.Get("source.data").Str}
	}
	address := part.Get("image_url").Str + part.Get("image_url.url").Str
	mediaType, data, inline := strings.Cut(strings.TrimPrefix(address, "data:"), ";base64,")
	if !inline {
		return nil
	}
	return &chat.Image{MediaType: mediaType, Base64: data}
}

// quote encodes a string as JSON.
func quote(text string) []byte { return gjson.AppendJSONString(nil, text) }

// compact returns a call's arguments as a JSON object on one line.
func compact(call *chat.Call) string { return gjson.GetBytes(call.Object(), "@ugly").Raw }

// data returns a server-sent event that has only data.
func data(json string) []byte { return []byte("data: " + json + "\n\n") }

// named returns a server-sent event whose name is also its type. fields is the rest of its JSON object, with a comma before each.
func named(name, fields string) []byte {
	return fmt.Appendf(nil, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", name, fields)
}

// addUserContent adds what a user has sent: a string, or a list of parts with texts and images.
func (c *conversation) addUserContent(content gjson.Result) {
	if !content.IsArray() {
		c.addUserText(content.Str)
		return
	}
	var texts []string
	var images []*chat.Image
	for _, part := range content.Array() {
		switch image := readImage(part); {
		case image != nil:
			images = append(images, image)
		case part.Get("text").Exists():
			texts = append(texts, part.Get("text").Str)
		default:
			texts = append(texts, attachmentOmitted)
		}
	}
	c.addUserText(strings.Join(texts, "\n"))
	for _, image := range images {
		c.addUserImage(image)
	}
}

// addUserImage adds a picture from the user, or a note if it is nil.
func (c *conversation) addUserImage(image *chat.Image) {
	if image == nil {
		c.addUserText(attachmentOmitted)
		return
	}
	image.ID = fmt.Sprint("image-", len(c.Messages))
	c.Messages = append(c.Messages, chat.Message{Blocks: []chat.Block{{Image: image}}})
}
