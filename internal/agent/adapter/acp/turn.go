package acp

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// reply tracks the model reply that is streaming now. ACP does not mark where one ends, so the codec infers that.
type reply struct {
	number int
	// hasText is set once any text or thinking of the reply has been reported.
	hasText bool
	// textID and thinkingID are the agent's message ids, which may differ within one reply.
	textID, thinkingID sdk.MessageId
	// lastBlock is the index of the latest text or thinking in Claude's raw stream.
	lastBlock int
}

func (r reply) id() string { return "reply-" + strconv.Itoa(r.number+1) }

// nextReply starts a new reply, unless the current one is still empty.
func (c *codec) nextReply() {
	if c.reply.hasText {
		c.reply = reply{number: c.reply.number + 1}
	}
}

// voidReply removes the current reply from the transcript, and starts a new one.
func (c *codec) voidReply() {
	if c.reply.hasText {
		c.signal(adapter.Void(c.reply.id()))
	}
	c.nextReply()
}

// prompt builds the request that starts a turn. Agents run a text that starts with /, $ or ! as one of their
// own commands, so such a text gets a line in front of it. White space would not do, because agents trim it.
func (c *codec) prompt(text string, images ...chat.Image) request {
	if c.preface != "" {
		text = c.preface + "\n\n" + text
	}
	const byteOrderMark = 0xFEFF
	trimmed := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == byteOrderMark })
	if strings.IndexAny(trimmed, "/$!") == 0 {
		text = "Message:\n" + text
	}

	// The text names the attachments' files, so an agent that takes no images can still open them. ACP has no block for a PDF.
	blocks := []sdk.ContentBlock{sdk.TextBlock(text)}
	for _, image := range images {
		if c.agent.PromptCapabilities.Image && !image.IsPDF() {
			blocks = append(blocks, sdk.ImageBlock(image.Base64, image.MediaType))
		}
	}
	return request{sdk.AgentMethodSessionPrompt, sdk.PromptRequest{SessionId: c.session, Prompt: blocks}}
}

// acknowledge reports the latest message as taken. It is called at any sign that the agent is working, since ACP has no receipt.
func (c *codec) acknowledge() {
	if c.unacknowledged != "" {
		c.signal(adapter.Signal{Taken: c.unacknowledged})
		c.unacknowledged = ""
	}
}

// update handles a session/update notification. It ignores the kinds of update that do not become events.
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
		var toolCall sdk.ToolCallUpdate
		if err := json.Unmarshal(body.Update, &toolCall); err != nil {
			return err
		}
		c.acknowledge()
		c.toolUpdate(toolCall, head.Kind == "tool_call")
	}
	return nil
}

// chunk handles a piece of the model's text or thinking.
func (c *codec) chunk(kind run.EventType, update json.RawMessage) error {
	var chunk struct {
		Content sdk.ContentBlock `json:"content"`
		ID      sdk.MessageId    `json:"messageId"`
		Meta    struct {
			// Retry is set on the thought with which Gemini CLI announces that it is starting a reply again.
			Retry bool `json:"retry"`
		} `json:"_meta"`
	}
	if err := json.Unmarshal(update, &chunk); err != nil {
		return err
	}
	c.acknowledge()
	text := textOf(chunk.Content)
	switch {
	case text == "":
	case chunk.Meta.Retry && kind == run.EventThinking:
		c.voidReply()
	case c.preset.warningPrefix != "" && strings.HasPrefix(text, c.preset.warningPrefix):
		c.signal(adapter.Note("agentNotice", text))
	default:
		last := &c.reply.textID
		if kind == run.EventThinking {
			last = &c.reply.thinkingID
		}
		// A change of message ID means that a new reply has begun.
		if *last != "" && chunk.ID != "" && *last != chunk.ID {
			c.nextReply()
		}
		*last = chunk.ID
		c.reply.hasText = true
		c.event(run.Event{Type: kind, Text: text, Reply: c.reply.id()})
	}
	return nil
}

// textOf returns a block's text, or the URI of a link. It returns "" for images and other media.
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

// endTurn handles the response to session/prompt.
func (c *codec) endTurn(m message) {
	c.acknowledge()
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
		c.reportIdle(adapter.Idle{Failure: failure})
	case end.Reason == sdk.StopReasonEndTurn, end.Reason == sdk.StopReasonCancelled && c.yielding:
		c.reportIdle(adapter.Idle{})
	case end.Reason == sdk.StopReasonRefusal:
		c.reportIdle(adapter.Idle{Refused: true})
	case end.Reason == sdk.StopReasonCancelled && denial != "":
		// Some agents, such as Codex, drop the turn at a denial and wait to be told why.
		c.send(prompting, c.prompt(denial+"\nGo on without that call."))
	default:
		c.reportIdle(adapter.Idle{Failure: stopFailure(end.Reason)})
	}
}

// stopFailure describes a turn that ended for a reason other than finishing or refusing.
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
