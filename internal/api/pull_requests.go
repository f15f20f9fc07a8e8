package api

import "github.com/dispatch/dispatch/internal/core/pull"

// NewPullRequest asks for a run's work to be pushed, and for its pull request to be opened and looked after.
// For a review of a pull request, it asks for the findings to be posted.
type NewPullRequest struct {
	Run string `json:"run"`
	pull.Options
	Caller
}

// PullRequestTerms are the new terms of a pull request that is resumed. One that is left out keeps its value.
type PullRequestTerms struct {
	pull.Terms
	Caller
}

// NewWatch is a watch, with what a forge needs to call its webhook.
type NewWatch struct {
	pull.Watch
	// WebhookPath follows the server's address.
	WebhookPath   string `json:"webhookPath"`
	WebhookSecret string `json:"webhookSecret"`
}
