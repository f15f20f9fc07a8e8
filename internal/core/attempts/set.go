// Package attempts has the record of an attempt set, which is one task run in several spaces under one budget,
// and the rules by which runs are ranked.
package attempts

import "time"

// Set is the record of an attempt set. It never changes: how the set stands follows from its runs.
type Set struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	// Task is the start of the prompt, on one line.
	Task string `json:"task"`
	// Repo is the location of the first repo, if there is one.
	Repo string `json:"repo,omitempty"`
	// RunIDs has the first run of each candidate, by its number.
	RunIDs     []string  `json:"runIds"`
	WorkflowID string    `json:"workflowId"`
	CreatedAt  time.Time `json:"createdAt"`
}

// WorkflowID returns the id under which the server starts a set's workflow.
func WorkflowID(setID string) string { return "attempts-" + setID }
