package run

import (
	"cmp"
	"time"
)

// ModelCall is one request to a provider, as the gateway saw it.
type ModelCall struct {
	ID string `json:"id"`
	// Model is the model that served the call, and by which it is priced.
	Model Model `json:"model"`
	// InPlaceOf is the model that the agent asked for, if that was another.
	InPlaceOf Model `json:"inPlaceOf,omitempty"`
	// Credential says where the key came from. It is only set in a run that has fallbacks.
	Credential string `json:"credential,omitempty"`
	// Usage is the call's total so far, and not the increase since it was last recorded.
	Usage Usage `json:"usage"`
	// Finished is false while the reply streams, and stays so if the server dies meanwhile.
	Finished bool     `json:"finished"`
	Failure  *Failure `json:"failure,omitempty"`
	// Refused is set when the model, or the provider's filter, declined to answer.
	Refused bool `json:"refused,omitempty"`
	// Reply is set once the call has finished.
	Reply ReplyFacts `json:"reply,omitzero"`
	// StartedAt is when the request was sent. UpdatedAt is when this record was made, which for a finished call is its end.
	StartedAt time.Time `json:"startedAt,omitzero"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
}

// ReplyFacts are what a provider's reply says about itself, in the provider's own words.
type ReplyFacts struct {
	ID string `json:"id,omitempty"`
	// Model is often more exact than the name that was asked for.
	Model        string `json:"model,omitempty"`
	FinishReason string `json:"finishReason,omitempty"`
}

// Asked returns the model that the agent asked for.
func (c ModelCall) Asked() Model { return cmp.Or(c.InPlaceOf, c.Model) }

// Event returns the usage event for the call.
func (c ModelCall) Event() Event {
	return Event{Type: EventUsage, ID: c.ID, Name: string(c.Model), Text: c.Credential, Usage: &c.Usage}
}

// RateLimitWait returns the text for Log.WaitingFor of a run that waits for a provider's rate limit to reset.
func RateLimitWait(until time.Time) string {
	return "the provider's rate limit to reset at " + until.UTC().Format(time.RFC3339)
}
