package team

import "time"

// MaxMemoryBytes bounds the text of one memory.
const MaxMemoryBytes = 4000

// Memory is one fact of a workspace, written by a person or an agent.
type Memory struct {
	ID          string    `json:"id"`
	WorkspaceID string    `json:"workspaceId"`
	Text        string    `json:"text"`
	Author      string    `json:"author"`
	Time        time.Time `json:"time"`
	// SpaceID is set if an agent learned the fact in a private space. Only those who see that space see the fact.
	SpaceID string `json:"spaceId,omitempty"`
}
