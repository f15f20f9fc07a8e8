package automation

import "github.com/dispatch/dispatch/internal/core/run"

// Receipt tells the sender of a message what became of it.
type Receipt struct {
	SpaceID   string `json:"spaceId"`
	SpaceName string `json:"spaceName"`
	// Runs are the runs that the message started.
	Runs []run.Log `json:"runs,omitempty"`
	// Steered are the runs that were already working, and receive the message as they go on.
	Steered []run.Log `json:"steered,omitempty"`
	// Goal is set if the message started a goal.
	Goal *Goal `json:"goal,omitempty"`
	// Warnings are those of the goal's runs, which have yet to start. Any other run has its own in its log.
	Warnings []string `json:"warnings,omitempty"`
	// Note is the answer to a command that needs no agent, such as /todo.
	Note string `json:"note,omitempty"`
}
