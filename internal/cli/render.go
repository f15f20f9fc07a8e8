package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

// renderer prints a run's events for people, as they arrive.
type renderer struct {
	// text gets what the agent says, and other gets everything else. They may be the same screen.
	text, other *screen
	// verbose also shows usage, tool output, every debug note and the done event.
	verbose bool
	// lastChunk is the latest text or thinking event.
	lastChunk run.Event
}

// shows reports whether an error or a debug event is printed. It is true of all other events.
func (r *renderer) shows(event run.Event) bool {
	switch {
	case r.verbose:
		return true
	case event.Type == run.EventError:
		return slices.Contains([]string{"lineCut", "outputSkipped", run.CodeLimit}, event.Code)
	case event.Type == run.EventDebug:
		return !slices.Contains([]string{run.CodeLaunch, run.CodeApprovalAsked, run.CodeGuard, run.CodeMCPCall}, event.Code)
	}
	return true
}

func (r *renderer) show(event run.Event) {
	if !r.shows(event) {
		return
	}
	switch event.Type {
	case run.EventText, run.EventThinking:
		r.showChunk(event)
	case run.EventToolCall:
		r.shortLine(cyan, "● %s %s", event.Name, transcript.Describe(event.Arguments, r.other.width))
	case run.EventToolResult:
		r.showToolResult(event)
	case run.EventViolation:
		// This is not cut to the screen's width, because the remedy comes at the end of the text.
		r.endLines()
		r.other.line(yellow, "! %s", run.Headline(event.Text, 600))
	case run.EventError:
		r.endLines()
		r.other.line(red, "error: %s", event.Text)
	case run.EventDebug:
		r.showDebug(event)
	case run.EventUsage:
		if r.verbose {
			r.shortLine(dim, "· %s, %s", formatTokens(event.Tokens), formatCost(*event.Usage))
		}
	case run.EventDone:
		r.endLines()
		if r.verbose {
			r.shortLine(bold, "done: %s", formatVerdict(*event.Verdict))
		}
	}
}

// showChunk prints a piece of streamed text or thinking. Pieces of the same kind and reply are joined.
func (r *renderer) showChunk(event run.Event) {
	if event.Void {
		return
	}
	if event.Type != r.lastChunk.Type || event.Reply != r.lastChunk.Reply {
		r.endLines()
	}
	r.lastChunk = event
	if event.Type == run.EventText {
		r.text.write(plain, event.Text)
	} else {
		r.other.write(dim, event.Text)
	}
}

// showToolResult prints a tool's output if verbose, and otherwise only the last two lines of a failure.
func (r *renderer) showToolResult(event run.Event) {
	if event.Partial {
		return
	}
	switch {
	case r.verbose && event.Text != "":
		output := strings.TrimSpace(run.Clip(event.Text, 2000))
		r.endLines()
		r.other.line(dim, "  %s", strings.ReplaceAll(output, "\n", "\n  "))
	case event.IsError:
		lines := strings.Split(strings.TrimSpace(event.Text), "\n")
		r.shortLine(red, "  ✗ %s", strings.Join(lines[max(0, len(lines)-2):], " "))
	}
}

func (r *renderer) showDebug(event run.Event) {
	if event.Code == run.CodeSetup {
		r.endLines()
		r.other.line(dim, "  %s", strings.ReplaceAll(event.Text, "\n", "\n  "))
		return
	}
	if event.IsError {
		r.endLines()
		r.other.line(yellow, "! %s", strings.ReplaceAll(event.Text, "\n", "\n  "))
		return
	}
	if slices.Contains([]string{run.CodeFailover, run.CodeModel, run.CodeNotice, run.CodeHook}, event.Code) {
		// These are not cut to the screen's width, because the reason comes at the end of the text.
		r.endLines()
		r.other.line(yellow, "· %s", run.Headline(event.Text, 900))
		return
	}
	text := event.Text
	if event.Code == run.CodeApprovalAsked {
		text = "asks: " + text
	}
	r.shortLine(dim, "· %s", text)
}

func (r *renderer) endLines() {
	r.text.endLine()
	r.other.endLine()
}

// shortLine prints one line, cut to the screen's width. It keeps the line's indentation.
func (r *renderer) shortLine(look style, format string, args ...any) {
	r.endLines()
	text := fmt.Sprintf(format, args...)
	indent := text[:len(text)-len(strings.TrimLeft(text, " "))]
	r.other.line(look, "%s%s", indent, run.Headline(text, r.other.width-1-len(indent)))
}
