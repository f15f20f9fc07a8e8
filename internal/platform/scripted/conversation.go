package scripted

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// conversation is a request in terms that all the APIs share.
type conversation struct {
	model  string
	system []string
	turns  []turn
	tools  []tool
	stream bool
	// silentUsage is set when the client did not ask for the usage that it must ask for.
	silentUsage bool
	wantsJSON   bool
}

// turn joins the consecutive messages of one side.
type turn struct {
	assistant bool
	texts     []string
	calls     []string
	results   []ToolResult
}

// side returns the last turn, after starting a new one if that is the other side's.
func (c *conversation) side(assistant bool) *turn {
	if len(c.turns) == 0 || c.turns[len(c.turns)-1].assistant != assistant {
		c.turns = append(c.turns, turn{assistant: assistant})
	}
	return &c.turns[len(c.turns)-1]
}

// check requires that every tool call is answered in the next turn, and nothing else is.
func (c *conversation) check() error {
	if len(c.turns) == 0 {
		return errors.New("at least one message is required")
	}
	var open []string
	for _, t := range c.turns {
		for _, result := range t.results {
			i := slices.Index(open, result.ID)
			if i < 0 {
				return fmt.Errorf("unexpected tool result %s: each must answer a tool call in the previous message", result.ID)
			}
			open = slices.Delete(open, i, i+1)
		}
		if len(open) > 0 {
			break
		}
		open = slices.Clone(t.calls)
	}
	if len(open) > 0 {
		return fmt.Errorf("tool calls were found without tool results immediately after: %s", strings.Join(open, ", "))
	}
	return nil
}

// isSide reports whether the request is no turn of the task. Claude Code asks for a summary with its tools still on offer.
func (c *conversation) isSide() bool {
	forbidsTools := func(text string) bool { return strings.Contains(text, "Do NOT call any tools") }
	return len(c.tools) == 0 || slices.ContainsFunc(c.turns[len(c.turns)-1].texts, forbidsTools)
}

// locate returns the conversation's scene, or -1, and the assistant turns taken in it.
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

// lastMatch returns the scene whose When starts last in text, the longer of two that start together, or -1.
func lastMatch(scenes []Scene, text string) int {
	best, bestAt := -1, -1
	for i, scene := range scenes {
		at := strings.LastIndex(text, scene.When)
		if scene.When == "" || at < 0 {
			continue
		}
		if at > bestAt || at == bestAt && len(scene.When) > len(scenes[best].When) {
			best, bestAt = i, at
		}
	}
	return best
}

// stepAt returns the index of the step that follows so many turns, or -1 past the end.
func (s Scene) stepAt(taken int) int {
	for i, step := range s.Steps {
		if taken -= max(step.Repeat, 1); taken < 0 {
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

// content is written as a list of blocks or as a string.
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
