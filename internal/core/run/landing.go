package run

import "time"

// Landing records that somebody put a run's work on one repo into a checkout of theirs.
type Landing struct {
	// Repo is the name of the repo in the run's space.
	Repo string `json:"repo"`
	// Branch got the work, and Commit is where it then stood. Commit is empty if the work was left uncommitted.
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
	// By and Time are set by the server.
	By   string    `json:"by,omitempty"`
	Time time.Time `json:"time,omitzero"`
}
