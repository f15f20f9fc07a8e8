package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/dispatch/dispatch/internal/core/run"
)

// commaList joins the parts that are not empty with commas.
func commaList(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// labelled returns "label value", or "" if there is no value.
func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value
}

// plural returns a count with its noun, as in "1 file" or "2 files".
func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// shellQuote quotes text so that a shell reads it as one word.
func shellQuote(text string) string {
	word, err := syntax.Quote(text, syntax.LangPOSIX)
	if err != nil {
		return "''"
	}
	return word
}

// formatAge returns the time since t in a single unit, as in "5m" or "3d".
func formatAge(t time.Time) string {
	age := time.Since(t)
	switch {
	case age < time.Minute:
		return fmt.Sprintf("%ds", int(max(0, age.Seconds())))
	case age < time.Hour:
		return fmt.Sprintf("%dm", int(age.Minutes()))
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh", int(age.Hours()))
	default:
		return fmt.Sprintf("%dd", int(age.Hours()/24))
	}
}

// formatTime returns a date and time in the user's time zone.
func formatTime(t time.Time) string {
	return t.Local().Format(time.DateTime)
}

func formatTokens(tokens run.Tokens) string {
	text := fmt.Sprintf("%d tokens in, %d out", tokens.Input+tokens.CacheRead+tokens.CacheWrite, tokens.Output)
	if tokens.CacheRead > 0 {
		text += fmt.Sprintf(" (%d from the cache)", tokens.CacheRead)
	}
	return text
}

// formatCost returns a cost in dollars. An estimate starts with "~".
func formatCost(usage run.Usage) string {
	if usage.Estimated {
		return "~" + run.Dollars(usage.CostMicros)
	}
	return run.Dollars(usage.CostMicros)
}

func formatCents(cents int64) string {
	return run.Dollars(cents * run.MicrosPerCent)
}

// formatSpend returns how much of a budget has been spent, as in "$1.20 of $5.00".
func formatSpend(spentMicros, budgetCents int64) string {
	return run.Dollars(spentMicros) + " of " + formatCents(budgetCents)
}

// formatChanges sums the files and lines that changed in the given repos, and counts the branches and stashes that hold other work.
func formatChanges(repos ...run.Work) string {
	var files, insertions, deletions, others int
	for _, work := range repos {
		files += work.FilesChanged
		insertions += work.Insertions
		deletions += work.Deletions
		others += len(work.Others)
	}
	changes := "no files changed"
	if files > 0 {
		changes = fmt.Sprintf("%s changed (+%d −%d)", plural(files, "file"), insertions, deletions)
	}
	switch others {
	case 0:
		return changes
	case 1:
		return changes + ", and 1 other branch or stash"
	}
	return fmt.Sprintf("%s, and %d other branches or stashes", changes, others)
}

func formatVerdict(verdict run.Verdict) string {
	return commaList(
		"status "+string(verdict.Status),
		"liveness "+string(verdict.Liveness),
		labelled("family", string(verdict.ErrorFamily)),
	)
}

// formatAttempt returns the run's attempt number, or "" if it has none.
func formatAttempt(log run.Log) string {
	if log.Attempt == 0 {
		return ""
	}
	return fmt.Sprint("attempt ", log.Attempt)
}

// formatSubagentCost returns the share of a run's cost that its subagents spent, or "" if they spent nothing.
func formatSubagentCost(log run.Log) string {
	if log.SubagentCostMicros == 0 {
		return ""
	}
	return run.Dollars(log.SubagentCostMicros) + " of it by subagents"
}

// elapsed returns how long a run took, or has taken so far.
func elapsed(log run.Log) time.Duration {
	end := log.EndedAt
	if end.IsZero() {
		end = time.Now()
	}
	return end.Sub(log.CreatedAt).Round(100 * time.Millisecond)
}

// outcomeMark returns the symbol and the colour that stand for a run's outcome.
func outcomeMark(log run.Log) (string, style) {
	switch {
	case log.Delivered:
		return "✓", green
	case log.Status == run.Errored:
		return "✗", red
	case log.Closed():
		return "○", yellow
	}
	return "…", plain
}

// formatNotes returns what a reader should know beside a run's outcome, as in "verified, 2 denied, landed".
func formatNotes(log run.Log) string {
	notes := []string{log.Verification()}
	if denied := len(log.DeniedActions); denied > 0 {
		notes = append(notes, fmt.Sprint(denied, " denied"))
	}
	if len(log.Landed) > 0 {
		notes = append(notes, "landed")
	}
	return commaList(notes...)
}
