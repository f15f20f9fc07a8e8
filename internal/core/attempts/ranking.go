package attempts

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// MaxRanked is the most runs that can be named for one ranking.
const MaxRanked = 50

// Measure is what tells runs apart that have come equally far.
type Measure string

// The measures. For each, less is better.
const (
	Cost Measure = "cost"
	Time Measure = "time"
	Size Measure = "size"
)

// Validate accepts the measures, and the empty one, which means Cost.
func (m Measure) Validate() error {
	if !slices.Contains([]Measure{"", Cost, Time, Size}, m) {
		return run.Invalidf("runs cannot be ranked by %q: choose cost, time or size", run.Headline(string(m), 40))
	}
	return nil
}

// Ranking lists runs from the best to the worst.
type Ranking struct {
	// Set is the attempt set that the runs make up, if they do.
	Set *Set `json:"set,omitempty"`
	// Done is set once all the runs have ended.
	Done bool `json:"done"`
	// SpentMicros is what they have cost together. BudgetMicros is the budget of their set, if it has one.
	SpentMicros  int64   `json:"spentMicros"`
	BudgetMicros int64   `json:"budgetMicros,omitempty"`
	Entries      []Entry `json:"entries"`
}

// Entry is one place in a Ranking. Its cost and time include those of the runs that Run recovers or retries.
type Entry struct {
	// Rank counts from 1.
	Rank    int    `json:"rank"`
	Outcome string `json:"outcome"`
	// Check is "passed", "failed", or empty if no check has been run.
	Check         string `json:"check,omitempty"`
	CostMicros    int64  `json:"costMicros"`
	CostEstimated bool   `json:"costEstimated,omitempty"`
	// Millis is for how long the agent was at work. Time in a queue does not count.
	Millis int64 `json:"ms"`
	// FilesChanged, Insertions and Deletions sum up the saved work on all repos.
	FilesChanged int `json:"filesChanged"`
	Insertions   int `json:"insertions"`
	Deletions    int `json:"deletions"`

	Run run.Log `json:"run"`
	// Shortened is set if Run lacks its output, plan, proposal and findings, because a workflow's result had no room for them.
	Shortened bool `json:"shortened,omitempty"`
}

// EntryOf measures a run together with those that led to it. logs has them in order, and must not be empty.
func EntryOf(logs []run.Log, now time.Time) Entry {
	last := logs[len(logs)-1]
	entry := Entry{Run: last, Outcome: last.Outcome()}
	var saved []run.Work
	for _, log := range logs {
		entry.CostMicros += log.CostMicros
		entry.CostEstimated = entry.CostEstimated || log.Estimated
		entry.Millis += timeAtWork(log, now).Milliseconds()
		if len(log.Repos) > 0 {
			saved = log.Repos
		}
	}
	for _, work := range saved {
		entry.FilesChanged += work.FilesChanged
		entry.Insertions += work.Insertions
		entry.Deletions += work.Deletions
	}
	switch {
	case last.Check == nil:
	case last.Check.Passed:
		entry.Check = "passed"
	default:
		entry.Check = "failed"
	}
	return entry
}

func timeAtWork(log run.Log, now time.Time) time.Duration {
	if log.StartedAt.IsZero() {
		return 0
	}
	if log.Closed() {
		now = log.EndedAt
	}
	return max(0, now.Sub(log.StartedAt))
}

// tier is how far a run has come. No measure lifts a run above one of a lower tier.
type tier int

const (
	verified tier = iota
	unverified
	// unchanged is a delivery that changed no file. It is cheap, and passes any check that passed before, so it would otherwise win.
	unchanged
	atWork
	notDelivered
	failed
)

func (e Entry) tier() tier {
	switch {
	case !e.Run.Closed():
		return atWork
	case e.Run.Status == run.Errored:
		return failed
	case !e.Run.Delivered:
		return notDelivered
	case e.FilesChanged == 0:
		return unchanged
	case e.Run.Verification() == "verified":
		return verified
	}
	return unverified
}

// Rank puts entries in order: by how far they have come, then by the given measure, and then by cost, time and size.
// Entries that are equal in all of these keep their order.
func Rank(entries []Entry, by Measure) Ranking {
	ranking := Ranking{Done: true, Entries: slices.Clone(entries)}
	slices.SortStableFunc(ranking.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.tier(), b.tier()), by.compare(a, b), Cost.compare(a, b), Time.compare(a, b), Size.compare(a, b))
	})
	for i, entry := range ranking.Entries {
		ranking.Entries[i].Rank = i + 1
		ranking.SpentMicros += entry.CostMicros
		ranking.Done = ranking.Done && entry.Run.Closed()
	}
	return ranking
}

func (m Measure) compare(a, b Entry) int {
	switch m {
	case Time:
		return cmp.Compare(a.Millis, b.Millis)
	case Size:
		return cmp.Or(cmp.Compare(a.Insertions+a.Deletions, b.Insertions+b.Deletions), cmp.Compare(a.FilesChanged, b.FilesChanged))
	default:
		return cmp.Compare(a.CostMicros, b.CostMicros)
	}
}

// Shortened returns the ranking without what its runs have handed over, from the last rank up, as far as that takes
// to fit its JSON into maxBytes.
func (r Ranking) Shortened(maxBytes int) Ranking {
	r.Entries = slices.Clone(r.Entries)
	for i := range slices.Backward(r.Entries) {
		encoded, _ := json.Marshal(r) // A ranking holds only plain values.
		if len(encoded) <= maxBytes {
			break
		}
		entry := &r.Entries[i]
		entry.Run.Output = nil
		entry.Run.Plan = nil
		entry.Run.Proposal = nil
		entry.Run.Findings = nil
		entry.Shortened = true
	}
	return r
}
