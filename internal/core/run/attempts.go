package run

import "slices"

// This file is the part of a request that asks for an attempt set: one task, run in several spaces at once.
// Each of those runs is a candidate. That keeps them apart from Log.Attempt, which counts the recoveries of one chain.

// MaxCandidates is the most runs that one attempt set may have, over all its models.
const MaxCandidates = 10

// Candidate is a run's place in an attempt set. The runs that recover or retry it have the same.
type Candidate struct {
	SetID string `json:"setId"`
	// Number counts from 1, and Of is how many candidates the set has.
	Number int `json:"number"`
	Of     int `json:"of"`
}

// AsksForAttempts reports whether the request is for an attempt set, and not for one run.
func (r Request) AsksForAttempts() bool { return r.Attempts != 0 || len(r.Models) > 0 }

// Candidates returns the request of each run of an attempt set: Attempts of them for each of Models.
func (r Request) Candidates() []Request {
	models := r.Models
	if len(models) == 0 {
		models = []Model{r.Model}
	}
	var candidates []Request
	for _, model := range models {
		candidate := r
		candidate.Attempts = 0
		candidate.Models = nil
		candidate.Model = model
		candidates = append(candidates, slices.Repeat([]Request{candidate}, max(1, r.Attempts))...)
	}
	return candidates
}

// ValidateAttempts is Validate for the request of an attempt set.
func (r Request) ValidateAttempts() error {
	switch {
	case r.Attempts < 0 || r.Attempts > MaxCandidates:
		return Invalidf("%d attempts is out of range: choose from 1 to %d", r.Attempts, MaxCandidates)
	case max(1, r.Attempts)*len(r.Models) > MaxCandidates:
		return Invalidf("%d models with %d attempts each is over the limit of %d runs: ask for fewer", len(r.Models), max(1, r.Attempts), MaxCandidates)
	case r.Model != "" && len(r.Models) > 0:
		return Invalidf("the request has both model and models: list them all in models")
	case slices.Contains(r.Models, ""):
		return Invalidf("one of the models is empty: name it, or leave it out")
	}
	for _, candidate := range r.Candidates() {
		if err := candidate.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// OwnBudgetID returns the id of the budget that the run gets if its request, or its repo, sets one.
// The candidates of an attempt set all get the same.
func (l Log) OwnBudgetID() string {
	switch {
	case l.Candidate != nil:
		return l.Candidate.SetID
	case l.ChainID != "":
		return l.ChainID
	}
	return l.ID // The run is not queued yet, and will be the first of its chain.
}
