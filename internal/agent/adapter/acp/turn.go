package acp

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// reply is the model reply that deltas now belong to.
type reply struct {
	number int
	spoken bool
	// textID and thinkingID are the agent's message ids, which may differ within one reply.
	textID, thinkingID sdk.MessageId
	// lastBlock is the index of the latest text or thinking in Claude's raw stream.
	lastBlock int
}

func (r reply) id() string { return "reply-" + strconv.Itoa(r.number+1) }

func (c *codec) nextReply() {
	if c.reply.spoken {
		c.reply = reply{number: c.reply.number + 1}
	}
}

func (c *codec) voidReply() {
	if c.reply.spoken {
		c.signal(adapter.Void(c.reply.id()))
	}
	c.nextReply()
}

// prompt leads in a text that the agent would run as one of its own commands. Blank space is not enough: agents trim it.
func (c *codec) prompt(text string) request {
	if c.preface != "" {
		text = c.preface + "\n\n" + text
	}
	if start := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == 0xFEFF }); strings.IndexAny(start, "/$!") == 0 {
		text = "Message:\n" + text
	}
	return request{sdk.AgentMethodSessionPrompt, sdk.PromptRequest{SessionId: c.session, Prompt: []sdk.ContentBlock{sdk.TextBlock(text)}}}
}

// taken reports the open message, at the first sign that the agent works on it.
func (c *codec) taken() {
	if c.untaken != "" {
		c.signal(adapter.Signal{Taken: c.untaken})
		c.untaken = ""
	}
}

// update reads the kinds of update that become events. Agents keep adding others.
func (c *codec) update(params json.RawMessage) error {
	var body struct {
		Update json.RawMessage `json:"update"`
	}
	var head struct {
		Kind string `json:"sessionUpdate"`
	}
	if err := json.Unmarshal(params, &body); err != nil {
		return err
	}
	if err := json.Unmarshal(body.Update, &head); err != nil {
		return err
	}
	switch head.Kind {
	case "agent_message_chunk":
		return c.chunk(run.EventText, body.Update)
	case "agent_thought_chunk":
		return c.chunk(run.EventThinking, body.Update)
	case "tool_call", "tool_call_update":
		var u sdk.ToolCallUpdate
		if err := json.Unmarshal(body.Update, &u); err != nil {
			return err
		}
		c.taken()
		c.toolUpdate(u, head.Kind == "tool_call")
	}
	return nil
}

func (c *codec) chunk(kind run.EventType, update json.RawMessage) error {
	var chunk struct {
		Content sdk.ContentBlock `json:"content"`
		ID      sdk.MessageId    `json:"messageId"`
		Meta    struct {
			// Retry marks the thought with which Gemini CLI starts a reply again.
			Retry bool `json:"retry"`
		} `json:"_meta"`
	}
	if err := json.Unmarshal(update, &chunk); err != nil {
		return err
	}
	c.taken()
	switch text := textOf(chunk.Content); {
	case text == "":
	case chunk.Meta.Retry && kind == run.EventThinking:
		c.voidReply()
	case c.preset.notice != "" && strings.HasPrefix(text, c.preset.notice):
		c.signal(adapter.Note("agentNotice", text))
	default:
		last := &c.reply.textID
		if kind == run.EventThinking {
			last = &c.reply.thinkingID
		}
		if *last != "" && chunk.ID != "" && *last != chunk.ID {
			c.nextReply()
		}
		*last, c.reply.spoken = chunk.ID, true
		c.event(run.Event{Type: kind, Text: text, Reply: c.reply.id()})
	}
	return nil
}

// textOf returns what a block holds as text; media have none.
func textOf(block sdk.ContentBlock) string {
	switch {
	case block.Text != nil:
		return block.Text.Text
	case block.ResourceLink != nil:
		return block.ResourceLink.Uri
	default:
		return ""
	}
}

func (c *codec) endTurn(m message) {
	c.taken()
	c.closeCalls()
	denial := c.denial
	c.denial = ""

	var end struct {
		Reason sdk.StopReason `json:"stopReason"`
	}
	err := m.result(&end)
	switch {
	case err != nil:
		failure := run.Failf(run.Unknown, "%v", err)
		if m.Error != nil {
			failure.Code = strconv.Itoa(m.Error.Code)
		}
		c.idle(adapter.Idle{Failure: failure})
	case end.Reason == sdk.StopReasonEndTurn, end.Reason == sdk.StopReasonCancelled && c.yielding:
		c.idle(adapter.Idle{})
	case end.Reason == sdk.StopReasonRefusal:
		c.idle(adapter.Idle{Refused: true})
	case end.Reason == sdk.StopReasonCancelled && denial != "":
		// Some agents, such as Codex, drop the turn at a denial and wait to be told why.
		c.ask(prompting, c.prompt(denial+"\nGo on without that call."))
	default:
		c.idle(adapter.Idle{Failure: stopFailure(end.Reason)})
	}
}

func stopFailure(reason sdk.StopReason) *run.Failure {
	why := fmt.Sprintf("for the unknown reason %q", adapter.Excerpt(string(reason)))
	switch reason {
	case sdk.StopReasonMaxTokens:
		why = "at the model's token limit"
	case sdk.StopReasonMaxTurnRequests:
		why = "at its own limit of model requests"
	case sdk.StopReasonCancelled:
		why = "by cancelling its turn"
	default:
	}
	return &run.Failure{Family: run.Unknown, Code: run.Headline(string(reason), 64), Message: "the agent stopped " + why}
}
