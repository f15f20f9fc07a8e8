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
	// clue is a text that the JSON of every matching run contains. It may be empty.
	clue string
}

// statusWords lists every word of Log.Outcome and of the notes beside it, and the statuses. A general word takes in the
// more exact ones: "failed" also finds a run that is shown as "budgetExceeded", and "running" one that is "stalled".
func statusWords() []statusWord {
	shownAs := func(outcome string, status Status, clue string) statusWord {
		return statusWord{outcome, status, func(l Log) bool { return l.Outcome() == outcome }, clue}
	}
	words := []statusWord{
		{string(Pending), Pending, nil, ""},
		{"waiting", "", func(l Log) bool { return l.WaitingFor != "" }, `"waitingFor":`},
		{string(Running), Running, nil, ""},
		shownAs("pausing", Running, ""),
		shownAs("paused", "", `"paused":true`),
		shownAs(string(Blocked), Running, ""),
		shownAs(string(Looping), Running, ""),
		shownAs(string(Stalled), Running, ""),
		{string(Completed), Completed, nil, ""},
		shownAs("delivered", Completed, `"delivered":true`),
		{"not delivered", Completed, func(l Log) bool { return !l.Delivered }, `"delivered":false`},
		shownAs("check failed", Completed, CodeCheckFailed),
		shownAs("gave up", Completed, CodeGaveUp),
		{string(Errored), Errored, nil, ""},
		{"failed", Errored, func(l Log) bool { return l.StoppedBy == "" }, ""},
		shownAs("stopped", Errored, `"stoppedBy":`),
		{"retried", "", func(l Log) bool { return l.RetriedAs != "" || l.NextRunID != "" }, ""},
		{"retryable", Errored, Log.CanRetry, ""},
		{"verified", Completed, func(l Log) bool { return l.Verification() == "verified" }, `"passed":true`},
		{"unverified", Completed, func(l Log) bool { return l.Verification() == "unverified" }, `"delivered":true`},
		{"denied", "", func(l Log) bool { return len(l.DeniedActions) > 0 }, `"deniedActions":`},
		{"landed", "", func(l Log) bool { return len(l.Landed) > 0 }, `"landed":`},
	}
	for _, family := range Families() {
		words = append(words, statusWord{string(family), "", func(l Log) bool { return l.ErrorFamily == family }, `"errorFamily":"` + string(family)})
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

// StatusClue lets a query pass over most runs without decoding them. A run fits a clue if it has the Status, unless that
// is empty, and if its JSON contains the Text.
type StatusClue struct {
	Status Status
	Text   string
}

// Clues returns one clue for each word. Every selected run fits at least one of them, and so may other runs.
func (f StatusFilter) Clues() []StatusClue {
	var clues []StatusClue
	for _, w := range f.words {
		clues = append(clues, StatusClue{Status: w.status, Text: w.clue})
	}
	return clues
}

// IsOnlyStatus reports whether Status says all that the filter does.
func (f StatusFilter) IsOnlyStatus() bool {
	return len(f.words) == 0 || (len(f.words) == 1 && f.words[0].matches == nil)
}
