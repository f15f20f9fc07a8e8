package run

import (
	"slices"
	"strings"
)

// statusWord is a word that lists show about a run, and by which they can be filtered.
type statusWord struct {
	word string
	// status is the Status that all matching runs have, or empty if they differ in that.
	status Status
	// matches is nil if the status alone decides.
	matches func(Log) bool
}

// statusWords lists every word of Log.Outcome and of the notes beside it, and the statuses. A general word takes in the
// more exact ones: "failed" also finds a run that is shown as "budgetExceeded", and "running" one that is "stalled".
func statusWords() []statusWord {
	shownAs := func(outcome string, status Status) statusWord {
		return statusWord{outcome, status, func(l Log) bool { return l.Outcome() == outcome }}
	}
	words := []statusWord{
		{string(Pending), Pending, nil},
		{"waiting", "", func(l Log) bool { return l.WaitingFor != "" }},
		{string(Running), Running, nil},
		shownAs("paused", ""),
		shownAs(string(Blocked), Running),
		shownAs(string(Looping), Running),
		shownAs(string(Stalled), Running),
		{string(Completed), Completed, nil},
		shownAs("delivered", Completed),
		{"not delivered", Completed, func(l Log) bool { return !l.Delivered }},
		shownAs("check failed", Completed),
		shownAs("gave up", Completed),
		{string(Errored), Errored, nil},
		{"failed", Errored, func(l Log) bool { return l.StoppedBy == "" }},
		shownAs("stopped", Errored),
		{"verified", Completed, func(l Log) bool { return l.Verification() == "verified" }},
		{"unverified", Completed, func(l Log) bool { return l.Verification() == "unverified" }},
		{"denied", "", func(l Log) bool { return len(l.DeniedActions) > 0 }},
		{"landed", "", func(l Log) bool { return len(l.Landed) > 0 }},
	}
	for _, family := range Families() {
		words = append(words, statusWord{string(family), "", func(l Log) bool { return l.ErrorFamily == family }})
	}
	return words
}

// StatusWords lists the words that ParseStatusFilter takes.
func StatusWords() []string {
	var words []string
	for _, known := range statusWords() {
		words = append(words, known.word)
	}
	return words
}

// StatusFilter selects the runs that any of its words describes. The zero value selects all.
type StatusFilter struct{ words []statusWord }

// ParseStatusFilter reads words that are separated by commas. Letter case, spaces, hyphens and underscores do not count.
func ParseStatusFilter(text string) (StatusFilter, error) {
	var filter StatusFilter
	if text == "" {
		return filter, nil
	}
	separators := strings.NewReplacer(" ", "", "-", "", "_", "")
	known := statusWords()
	for word := range strings.SplitSeq(text, ",") {
		i := slices.IndexFunc(known, func(candidate statusWord) bool {
			return strings.EqualFold(separators.Replace(candidate.word), separators.Replace(word))
		})
		if i < 0 {
			return StatusFilter{}, Invalidf("unknown status %.40q: choose from %s", word, strings.Join(StatusWords(), ", "))
		}
		filter.words = append(filter.words, known[i])
	}
	return filter, nil
}

// Matches reports whether the filter selects a run.
func (f StatusFilter) Matches(l Log) bool {
	return len(f.words) == 0 || slices.ContainsFunc(f.words, func(w statusWord) bool {
		hasStatus := w.status == "" || w.status == l.Status
		return hasStatus && (w.matches == nil || w.matches(l))
	})
}

// Status returns the Status that every selected run has, so that a query can use its index. It is empty if they may differ.
func (f StatusFilter) Status() Status {
	if len(f.words) == 0 {
		return ""
	}
	status := f.words[0].status
	if slices.ContainsFunc(f.words, func(w statusWord) bool { return w.status != status }) {
		return ""
	}
	return status
}

// IsOnlyStatus reports whether Status says all that the filter does.
func (f StatusFilter) IsOnlyStatus() bool {
	return len(f.words) == 0 || (len(f.words) == 1 && f.words[0].matches == nil)
}
