package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/dispatch/dispatch/internal/core/run"
)

func listed(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value
}

func age(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", int(max(0, d.Seconds())))
	case d < time.Hour:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", int(d.Hours()))
	default:
		return fmt.Sprintf("%dd", int(d.Hours()/24))
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// quoted is text as one word of a shell command.
func quoted(text string) string {
	word, err := syntax.Quote(text, syntax.LangPOSIX)
	if err != nil {
		return "''"
	}
	return word
}

func tokens(t run.Tokens) string {
	text := fmt.Sprintf("%d tokens in, %d out", t.Input+t.CacheRead+t.CacheWrite, t.Output)
	if t.CacheRead > 0 {
		text += fmt.Sprintf(" (%d from the cache)", t.CacheRead)
	}
	return text
}

func cost(u run.Usage) string {
	if u.Estimated {
		return "~" + run.Dollars(u.CostMicros)
	}
	return run.Dollars(u.CostMicros)
}

func changes(repos ...run.Work) (text string, some bool) {
	var sum run.Work
	for _, work := range repos {
		sum.FilesChanged, sum.Insertions, sum.Deletions = sum.FilesChanged+work.FilesChanged, sum.Insertions+work.Insertions, sum.Deletions+work.Deletions
		some = some || work.Changed()
	}
	if sum.FilesChanged == 0 {
		return "no files changed", some
	}
	return fmt.Sprintf("%s changed (+%d −%d)", plural(sum.FilesChanged, "file"), sum.Insertions, sum.Deletions), true
}

func elapsed(l run.Log) time.Duration {
	return cmp.Or(l.EndedAt, time.Now()).Sub(l.CreatedAt).Round(100 * time.Millisecond)
}

func lookOf(l run.Log) (mark string, look style) {
	switch {
	case l.Delivered:
		return "✓", green
	case l.Status == run.Errored:
		return "✗", red
	case l.Closed():
		return "○", yellow
	}
	return "…", plain
}

func verdict(v run.Verdict) string {
	return listed("status "+string(v.Status), "liveness "+string(v.Liveness), labelled("family", string(v.ErrorFamily)))
}
