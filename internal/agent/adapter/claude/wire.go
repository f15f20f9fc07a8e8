package claude

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
)

// maxBlocks limits how many blocks of one message or result are read, and so the memory that a line can take. The CLI writes only a few.
const maxBlocks = 1024

// output is a line of the CLI's stdout. Type and Subtype say which fields are set.
type output struct {
	Type    string `json:"type"`
	Subtype string `json:"subtype"`
	UUID    string `json:"uuid"`

	// ParentCall is set on the lines of a subagent. It is the ID of the call that started it.
	ParentCall string `json:"parent_tool_use_id"`
	// These are set for the types control_request and control_response.
	RequestID json.RawMessage `json:"request_id"`
	Request   request         `json:"request"`
	Response  handshake       `json:"response"`

	// These are set for the type stream_event. Abandoned says from which block on a broken stream is dropped.
	Event     streamEvent `json:"event"`
	Abandoned *struct {
		From int `json:"from_block_index"`
	} `json:"abandoned_blocks"`

	// These are set for the types assistant and user.
	Message    message  `json:"message"`
	IsReplay   bool     `json:"isReplay"`
	IsAPIError bool     `json:"is_api_error_message"`
	Aborted    bool     `json:"aborted"`
	Error      string   `json:"error"`
	Supersedes []string `json:"supersedes"`

	// These are set for the types command_lifecycle and system.
	CommandUUID string     `json:"command_uuid"`
	State       string     `json:"state"`
	Attempt     int        `json:"attempt"`
	Tasks       []struct{} `json:"tasks"`
	MCPServers  []struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	} `json:"mcp_servers"`

	result
}

// result holds the fields of a line of type result, which says how a turn ended.
type result struct {
	IsError        bool     `json:"is_error"`
	Text           string   `json:"result"`
	Errors         []string `json:"errors"`
	StopReason     string   `json:"stop_reason"`
	TerminalReason string   `json:"terminal_reason"`
	APIStatus      int      `json:"api_error_status"`
	APIErrorType   string   `json:"api_error_type"`
}

// request is the body of a control_request. For the subtype can_use_tool, Input is the tool call's arguments.
// For hook_callback, Input is an object that holds the tool's name and its arguments.
type request struct {
	Subtype   string          `json:"subtype"`
	ToolName  string          `json:"tool_name"`
	ToolUseID string          `json:"tool_use_id"`
	Input     json.RawMessage `json:"input"`
}

// handshake is the CLI's response to the initialize request that Open sends.
type handshake struct {
	RequestID string `json:"request_id"`
	Error     string `json:"error"`
	Response  struct {
		HooksApplied bool `json:"hooks_applied"`
		FailsClosed  bool `json:"hook_on_failure_supported"`
	} `json:"response"`
}

type streamEvent struct {
	Type    string  `json:"type"`
	Index   int     `json:"index"`
	Message message `json:"message"`
	Delta   block   `json:"delta"`
}

type message struct {
	ID      string  `json:"id"`
	Content content `json:"content"`
}

// block is a piece of a message, or a delta to one.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Thinking string `json:"thinking"`

	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`

	ToolUseID string          `json:"tool_use_id"`
	Result    json.RawMessage `json:"content"`
	IsError   bool            `json:"is_error"`
}

// content is a list of blocks, or a string that stands for one text block.
type content []block

func (c *content) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		*c = content{{Type: "text"}}
		return json.Unmarshal(data, &(*c)[0].Text)
	}
	// Decoding into an array discards the elements beyond its length.
	var blocks [maxBlocks]*block
	err := decode(data, &blocks)
	for _, b := range blocks {
		if b != nil {
			*c = append(*c, *b)
		}
	}
	return err
}

// text joins the text blocks. Any other block, such as an image, appears as its type in brackets.
func (c content) text() string {
	parts := make([]string, len(c))
	for i, b := range c {
		parts[i] = b.Text
		if b.Type != "text" {
			parts[i] = "[" + b.Type + "]"
		}
	}
	return strings.Join(parts, "\n")
}

// decode is json.Unmarshal, except that it skips a field of an unexpected type,
// because different kinds of line use the same field name for different things.
func decode[T any](data []byte, into *T) error {
	err := json.Unmarshal(data, into)
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); mismatch {
		return nil
	}
	return err
}

// input is a line for the CLI's stdin.
type input struct {
	Type string `json:"type"`

	UUID string `json:"uuid,omitempty"`
	// Composed stops the CLI from treating a leading slash as a command, or an @path as a file to attach.
	Composed bool      `json:"client_composed,omitempty"`
	Message  *userText `json:"message,omitempty"`

	Response *response `json:"response,omitempty"`
}

type userText struct {
	Role string `json:"role"`
	// Content is a string, or a list of blocks.
	Content json.RawMessage `json:"content"`
}

// contentOf returns a message's text alone, or blocks if it has images.
func contentOf(message adapter.Message) json.RawMessage {
	type source struct {
		Type      string `json:"type"`
		MediaType string `json:"media_type"`
		Data      string `json:"data"`
	}
	type part struct {
		Type   string `json:"type"`
		Text   string `json:"text,omitempty"`
		Source source `json:"source,omitzero"`
	}

	// Strings always encode.
	if len(message.Images) == 0 {
		text, _ := json.Marshal(message.Text)
		return text
	}
	var parts []part
	for _, image := range message.Images {
		// The CLI's Read tool opens a PDF a few pages at a time, which works for long ones too.
		if !image.IsPDF() {
			parts = append(parts, part{Type: "image", Source: source{Type: "base64", MediaType: image.MediaType, Data: image.Base64}})
		}
	}
	blocks, _ := json.Marshal(append(parts, part{Type: "text", Text: message.Text}))
	return blocks
}

// response is the body of a control_response that answers one of the CLI's requests.
type response struct {
	Subtype   string          `json:"subtype"`
	RequestID json.RawMessage `json:"request_id"`
	Error     string          `json:"error,omitempty"`
	Decision  decision        `json:"response,omitzero"`
}

// decision answers a hook_callback with Hook, and a can_use_tool with the other fields.
type decision struct {
	Hook     hookDecision `json:"hookSpecificOutput,omitzero"`
	Behavior string       `json:"behavior,omitempty"`
	Message  string       `json:"message,omitempty"`
}

type hookDecision struct {
	Event    string `json:"hookEventName"`
	Decision string `json:"permissionDecision"`
	Reason   string `json:"permissionDecisionReason,omitempty"`
}

func (in input) line() []byte {
	line, _ := json.Marshal(in) // Strings, and IDs that were read as JSON, always encode.
	return line
}

func (r response) line() []byte { return input{Type: "control_response", Response: &r}.line() }
