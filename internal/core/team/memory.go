package team

import (
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// MaxMemoryBytes bounds the text of one memory.
const MaxMemoryBytes = 4000

// Memory is one fact that a person or an agent has stored for a workspace's agents to recall.
type Memory struct {
	ID          string    `json:"id"`
	WorkspaceID string    `json:"workspaceId"`
	Text        string    `json:"text"`
	Author      string    `json:"author"`
	Time        time.Time `json:"time"`
	// SpaceID is set if an agent learned the fact in a private space. Only those who see that space see the fact.
	SpaceID string `json:"spaceId,omitempty"`
}

// CleanMemoryText returns a fact in the form in which it is stored and compared, or refuses one that is empty or too long.
func CleanMemoryText(text string) (string, error) {
	text = run.Readable(text)
	text = strings.TrimPrefix(text, "\uFEFF") // the byte order mark that some editors put at the start of a file
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.TrimSpace(text)
	if text == "" {
		return "", run.Invalidf("the memory is empty: give the fact to remember")
	}
	if len(text) > MaxMemoryBytes {
		return "", run.Invalidf("the memory has %d bytes, and the limit is %d: shorten it, or store it as several facts", len(text), MaxMemoryBytes)
	}
	return text, nil
}
