package scripted

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// conversation is a parsed request, in a form that is the same for all the APIs.
type conversation struct {
	model  string
	system []string
	turns  []turn
	tools  []tool
	stream bool
	// omitUsage is set for a Chat Completions stream whose client did not ask for usage. The real API then sends none.
	omitUsage bool
	// wantsJSON is set if the client asked for the reply to be JSON.
	wantsJSON bool
}

// turn is a series of consecutive messages that are all from the assistant, or all from the user and the tools.
type turn struct {
	assistant bool
	texts     []string
	calls     []string // the ids of the tool calls
	results   []ToolResult
}

// currentTurn returns the turn to which the next message belongs. It starts a new one when the speaker changes.
func (c *conversation) currentTurn(assistant bool) *turn {
	if len(c.turns) == 0 || c.turns[len(c.turns)-1].assistant != assistant {
		c.turns = append(c.turns, turn{assistant: assistant})
	}
	return &c.turns[len(c.turns)-1]
}

// validate applies the rule of the real APIs: the turn after a tool call must hold its result, and no other results.
func (c *conversation) validate() error {
	if len(c.turns) == 0 {
		return errors.New("at least one message is required")
	}
	var unanswered []string
	for _, t := range c.turns {
		for _, result := range t.results {
			i := slices.Index(unanswered, result.ID)
			if i < 0 {
				return fmt.Errorf("unexpected tool result %s: each must answer a tool call in the previous message", result.ID)
			}
			unanswered = slices.Delete(unanswered, i, i+1)
		}
		if len(unanswered) > 0 {
			break
		}
		unanswered = slices.Clone(t.calls)
	}
	if len(unanswered) > 0 {
		return fmt.Errorf("tool calls were found without tool results immediately after: %s", strings.Join(unanswered, ", "))
	}
	return nil
}

// isSide reports whether the request is for something beside the task, such as a title or a summary. Most such requests
// offer no tools. Claude Code offers its tools even then, and forbids their use in the prompt.
func (c *conversation) isSide() bool {
	forbidsTools := func(text string) bool { return strings.Contains(text, "Do NOT call any tools") }
	return len(c.tools) == 0 || slices.ContainsFunc(c.turns[len(c.turns)-1].texts, forbidsTools)
}

// locate returns the index of the conversation's scene, or -1, and how many assistant turns have been taken in that scene.
func (c *conversation) locate(scenes []Scene) (scene, taken int) {
	for _, t := range slices.Backward(c.turns) {
		if t.assistant {
			taken++
			continue
		}
		for _, text := range slices.Backward(t.texts) {
			if scene := lastMatch(scenes, text); scene >= 0 {
				return scene, taken
			}
		}
	}
	return slices.IndexFunc(scenes, func(s Scene) bool { return s.When == "" }), taken
}

// lastMatch returns the index of the scene whose When occurs latest in text, or -1.
// If two start at the same place, the longer one wins.
func lastMatch(scenes []Scene, text string) int {
	best, bestAt := -1, -1
	for i, scene := range scenes {
		at := strings.LastIndex(text, scene.When)
		if scene.When == "" || at < 0 {
			continue
		}
		if at > bestAt || (at == bestAt && len(scene.When) > len(scenes[best].When)) {
			best, bestAt = i, at
		}
	}
	return best
}

// stepAt returns the index of the step that comes after the given number of assistant turns, or -1 if the scene is over.
func (s Scene) stepAt(taken int) int {
	for i, step := range s.Steps {
		taken -= max(step.Repeat, 1)
		if taken < 0 {
			return i
		}
	}
	return -1
}

// block is a piece of a message on the Anthropic and OpenAI APIs.
type block struct {
	Type      string  `json:"type"`
	Text      string  `json:"text"`
	ID        string  `json:"id"`
	Signature string  `json:"signature"`
	ToolUseID string  `json:"tool_use_id"`
	Content   content `json:"content"`
	IsError   bool    `json:"is_error"`
}

// content is the content of a message. In JSON it is either a list of blocks or a plain string.
type content []block

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]block)(c))
	}
	if text != "" {
		*c = content{{Type: "text", Text: text}}
	}
	return nil
}

func (c content) texts() []string {
	var texts []string
	for _, b := range c {
		if b.Text != "" {
			texts = append(texts, b.Text)
		}
	}
	return texts
}

func (c content) String() string { return strings.Join(c.texts(), "\n") }
