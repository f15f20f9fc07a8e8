package api

// ReplayRequest asks for a run's agent to be run again against its recorded replies.
type ReplayRequest struct {
	// LiveFrom, if it is set, is the first step for which the real model is asked.
	LiveFrom int `json:"liveFrom,omitempty"`
	// Network lets the tools reach the run's allow-list, as an install needs to.
	Network bool `json:"network,omitempty"`
	// Secrets names the secrets that the tools get.
	Secrets []string `json:"secrets,omitempty"`
	Caller
}

// FileReplayRequest is a ReplayRequest for a recording from another installation.
type FileReplayRequest struct {
	ReplayRequest
	// Recording is the content of the file.
	Recording []byte `json:"recording"`
	// Repos stand for the recording's, in its order: paths on the server, git URLs or linked repos' names.
	Repos []string `json:"repos"`
	// Setup prepares each worktree, in place of the command in its .dispatch.yaml.
	Setup string `json:"setup,omitempty"`
}

// BisectRequest asks for the step of a run after which a shell command fails.
type BisectRequest struct {
	// Check may be left out if the repo's .dispatch.yaml has one.
	Check string `json:"check,omitempty"`
}
