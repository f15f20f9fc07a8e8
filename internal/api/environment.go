package api

import "github.com/dispatch/dispatch/internal/core/environment"

// TrustQuestion names a repo whose settings are to be reviewed: a path on the server, a URL or a linked repo's name.
type TrustQuestion struct {
	Repo string `json:"repo"`
	Ref  string `json:"ref,omitempty"`
}

// TrustReview lists what a repo's settings ask for that widens the sandbox.
type TrustReview struct {
	Location string        `json:"location"`
	Wanted   []WantedGrant `json:"wanted"`
}

// WantedGrant is one such thing.
type WantedGrant struct {
	Grant environment.Grant `json:"grant"`
	// Text says what it allows, and Accepted whether the owner has agreed to it.
	Text     string `json:"text"`
	Accepted bool   `json:"accepted"`
}

// PreviewRequest asks for a look at a port of a run's sandbox.
type PreviewRequest struct {
	// Port may be left out if the repo has services. It is then that of the last one.
	Port int `json:"port,omitempty"`
	// Command starts the server after the run has ended, if it is not one of the repo's services.
	Command string `json:"command,omitempty"`
	// Link asks the server to serve the preview itself, and to return its URL.
	Link bool `json:"link,omitempty"`
	Caller
}

// Preview is the answer to a PreviewRequest.
type Preview struct {
	Port int `json:"port"`
	// URL lets one browser in, once.
	URL string `json:"url,omitempty"`
	// Problem says why the port of a run that is under way cannot be reached yet.
	Problem string `json:"problem,omitempty"`
}
