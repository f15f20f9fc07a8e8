package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

// renderer shows events as they come: the agent's words on one screen, and all else on another, which may be the same.
type renderer struct {
	words, rest *screen
	// verbose adds usage, tool output, every debug note and the end.
	verbose bool
	last    run.Event
}

func jsonLines(w io.Writer) func(run.Event) {
	encoder := newJSONEncoder(w)
	return func(e run.Event) { _ = encoder.Encode(e) }
}

func (r *renderer) show(e run.Event) {
	switch e.Type {
	case run.EventText, run.EventThinking:
		r.stream(e)
	case run.EventToolCall:
		r.note(cyan, "● %s %s", e.Name, transcript.Describe(e.Arguments, r.rest.width))
	case run.EventToolResult:
		r.result(e)
	case run.EventViolation:
		r.endLines()
		r.rest.line(yellow, "! %s", run.Headline(e.Text, 600)) // not cut to the screen: the remedy comes last
	case run.EventError:
		if r.verbose || e.Code == "lineCut" || e.Code == "outputSkipped" || e.Code == run.CodeLimit {
			r.endLines()
			r.rest.line(red, "error: %s", e.Text)
		}
	case run.EventDebug:
		if e.Code == run.CodeApprovalAsked {
			e.Text = "asks: " + e.Text
		}
		if r.verbose || (e.Code != run.CodeLaunch && e.Code != run.CodeApprovalAsked && e.Code != run.CodeGuard) {
			r.note(dim, "· %s", e.Text)
		}
	case run.EventUsage:
		if r.verbose {
			r.note(dim, "· %s, %s", tokens(e.Tokens), cost(*e.Usage))
		}
	case run.EventDone:
		if r.endLines(); r.verbose {
			r.note(bold, "done: %s", verdict(*e.Verdict))
		}
	}
}

func (r *renderer) stream(e run.Event) {
	if e.Void {
		return
	}
	if e.Type != r.last.Type || e.Reply != r.last.Reply {
		r.endLines()
	}
	if r.last = e; e.Type == run.EventText {
		r.words.write(plain, e.Text)
	} else {
		r.rest.write(dim, e.Text)
	}
}

func (r *renderer) result(e run.Event) {
	switch {
	case e.Partial:
	case r.verbose && e.Text != "":
		r.endLines()
		r.rest.line(dim, "  %s", strings.ReplaceAll(strings.TrimSpace(run.Clip(e.Text, 2000)), "\n", "\n  "))
	case e.IsError:
		lines := strings.Split(strings.TrimSpace(e.Text), "\n")
		r.note(red, "  ✗ %s", strings.Join(lines[max(0, len(lines)-2):], " "))
	}
}

func (r *renderer) endLines() {
	r.words.endLine()
	r.rest.endLine()
}

// note prints one line, cut to the screen's width.
func (r *renderer) note(look style, format string, args ...any) {
	r.endLines()
	text := fmt.Sprintf(format, args...)
	indent := text[:len(text)-len(strings.TrimLeft(text, " "))]
	r.rest.line(look, "%s%s", indent, run.Headline(text, r.rest.width-1-len(indent)))
}
