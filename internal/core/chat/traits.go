package chat

import "cmp"

// Traits are the limits and features of a model that a request to it must respect. The zero value of each means unknown.
type Traits struct {
	// Context is how many tokens a prompt may have, and MaxOutput how many a reply may.
	Context   int `json:"context,omitempty"`
	MaxOutput int `json:"maxOutput,omitempty"`
	// Images says whether the model can see images.
	Images *bool `json:"images,omitempty"`
	// Responses says whether the model is to be called on OpenAI's Responses API, in place of Chat Completions.
	Responses *bool `json:"responses,omitempty"`
}

// Or fills the unknown traits from others.
func (t Traits) Or(others Traits) Traits {
	return Traits{
		Context:   cmp.Or(t.Context, others.Context),
		MaxOutput: cmp.Or(t.MaxOutput, others.MaxOutput),
		Images:    cmp.Or(t.Images, others.Images),
		Responses: cmp.Or(t.Responses, others.Responses),
	}
}

// Blind reports whether the model is known not to take images.
func (t Traits) Blind() bool { return t.Images != nil && !*t.Images }

// NeedsResponses reports whether the model is known to need the Responses API.
func (t Traits) NeedsResponses() bool { return t.Responses != nil && *t.Responses }
