package claude

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// maxBlocks is how many blocks of one message or result are read. The CLI writes a handful.
const maxBlocks = 1024

// output is a line of the CLI's stdout. Type and Subtype say which fields are set.
type output struct {
	Type    string `json:"type"`
	Subtype string `json:"subtype"`
	UUID    string `json:"uuid"`

	// control_request and control_response
	RequestID json.RawMessage `json:"request_id"`
	Request   request         `json:"request"`
	Response  handshake       `json:"response"`

	// stream_event
	Event     streamEvent `json:"event"`
	Abandoned *struct {
		From int `json:"from_block_index"`
	} `json:"abandoned_blocks"`

	// assistant and user
	Message    message  `json:"message"`
	IsReplay   bool     `json:"isReplay"`
	IsAPIError bool     `json:"is_api_error_message"`
	Aborted    bool     `json:"aborted"`
	Error      string   `json:"error"`
	Supersedes []string `json:"supersedes"`

	// command_lifecycle and system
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

// result is how a turn ended.
type result struct {
	IsError        bool     `json:"is_error"`
	Text           string   `json:"result"`
	Errors         []string `json:"errors"`
	StopReason     string   `json:"stop_reason"`
	TerminalReason string   `json:"terminal_reason"`
	APIStatus      int      `json:"api_error_status"`
	APIErrorType   string   `json:"api_error_type"`
}

// request is a hook_callback, whose Input wraps the call, or a can_use_tool, whose Input is the call's own.
type request struct {
	Subtype   string          `json:"subtype"`
	ToolName  string          `json:"tool_name"`
	ToolUseID string          `json:"tool_use_id"`
	Input     json.RawMessage `json:"input"`
}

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
	var blocks [maxBlocks]*block
	err := decode(data, &blocks)
	for _, b := range blocks {
		if b != nil {
			*c = append(*c, *b)
		}
	}
	return err
}

// text joins the text blocks, and names the others, such as images.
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

// decode skips a field of another type than expected, since kinds of line share field names.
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
	// Composed keeps a leading slash or an @path in the text from being acted on.
	Composed bool      `json:"client_composed,omitempty"`
	Message  *userText `json:"message,omitempty"`

	Response *response `json:"response,omitempty"`
}

type userText struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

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
	line, _ := json.Marshal(in) // strings, and ids that were read as JSON, always encode
	return line
}

func (r response) line() []byte { return input{Type: "control_response", Response: &r}.line() }
