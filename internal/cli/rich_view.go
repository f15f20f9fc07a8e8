package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/dispatch/dispatch/internal/cli/markdown"
	"github.com/dispatch/dispatch/internal/cli/termtext"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

const (
	// maxDiffLines is how much of one tool call's edits is shown.
	maxDiffLines = 12
	// runningTailLines is how much of a command's output is shown while it runs, and endedTailLines how much stays.
	runningTailLines = 5
	endedTailLines   = 3
	// maxTailBytes is how much of a running command's output is kept.
	maxTailBytes = 8 << 10
	// maxUnsettledBytes is how much text may wait for the end of its Markdown block.
	maxUnsettledBytes = 64 << 10
)

// richView shows a run's events at a terminal: text as rendered Markdown, edits as small diffs, and the end of each
// command's output. It prints only what is final. What is still arriving comes from progress, for a place that can be redrawn.
type richView struct {
	out *screen
	// basic shows the events that need nothing more.
	basic *renderer

	// lastChunk is the latest text or thinking event, and unsettled is the end of its reply that has not been printed.
	lastChunk run.Event
	unsettled string
	// open has the tool calls that have no result yet, in order.
	open []*openCall
	// lastCall is the call that the last printed line is about, or nil.
	lastCall *openCall
	// afterProse is set if the last printed line is the agent's text.
	afterProse bool
	// settledSome is set when text has been printed that progress had before.
	settledSome bool
	checking    bool
}

type openCall struct {
	id, name string
	// subject is what the call is about, such as its command or its files.
	subject   string
	isCommand bool
	edits     []fileEdit
	output    string
}

func newRichView(out *screen) *richView {
	return &richView{out: out, basic: &renderer{text: out, other: out}}
}

func (v *richView) show(event run.Event) {
	v.out.refreshWidth()
	switch {
	case event.Void, event.Type == run.EventUsage, !v.basic.shows(event):
	case event.Type == run.EventText, event.Type == run.EventThinking:
		v.addChunk(event)
	case event.Type == run.EventToolCall:
		v.flush()
		v.beginCall(event)
	case event.Type == run.EventToolResult:
		v.addResult(event)
	default:
		if event.Voids != "" && event.Voids == v.lastChunk.Reply {
			v.unsettled = ""
		}
		// A steer may come in the middle of a reply, whose Markdown must not be cut in two.
		if event.Code != run.CodeSteer {
			v.flush()
		}
		if event.Code == run.CodeCheck {
			v.checking = strings.HasSuffix(event.Text, "…")
		}
		if event.Type == run.EventDone {
			v.open = nil
			v.checking = false
			v.afterProse = false
		}
		v.leaveProse()
		v.lastCall = nil
		v.basic.show(event)
	}
}

func (v *richView) addChunk(event run.Event) {
	if event.Type != v.lastChunk.Type || event.Reply != v.lastChunk.Reply {
		v.flush()
	}
	v.lastChunk = event
	v.unsettled += strings.ReplaceAll(event.Text, "\r", "")
	switch {
	case len(v.unsettled) > maxUnsettledBytes:
		v.flush()
	case !strings.Contains(event.Text, "\n"):
	case event.Type == run.EventThinking:
		v.settle(strings.LastIndex(v.unsettled, "\n\n") + 1)
	default:
		v.settle(markdown.Settled(v.unsettled))
	}
}

// flush prints all the text that has arrived.
func (v *richView) flush() { v.settle(len(v.unsettled)) }

// settle prints the first size bytes of the unsettled text.
func (v *richView) settle(size int) {
	lines := v.proseLines(v.unsettled[:size])
	v.unsettled = v.unsettled[size:]
	if len(lines) > 0 {
		v.out.styledLines(append([]string{""}, lines...))
		v.afterProse = true
		v.settledSome = true
		v.lastCall = nil
	}
}

// takeSettled reports whether any of the progress has been printed for good since the last call.
func (v *richView) takeSettled() bool {
	settled := v.settledSome
	v.settledSome = false
	return settled
}

func (v *richView) proseLines(text string) []string {
	switch {
	case strings.TrimSpace(text) == "":
		return nil
	case v.lastChunk.Type == run.EventThinking:
		wrapped := termtext.Wrap(sanitize(strings.TrimSpace(text)), v.out.width-1)
		return strings.Split(v.out.paint(dim, strings.Join(wrapped, "\n")), "\n")
	}
	return markdown.Render(text, v.out.width-1, termtext.Painter(v.out.colour))
}

// leaveProse sets what follows apart from the agent's text.
func (v *richView) leaveProse() {
	if v.afterProse {
		v.out.write(plain, "\n")
		v.afterProse = false
	}
}

func (v *richView) beginCall(event run.Event) {
	call := &openCall{id: event.ID, name: event.Name, edits: editsOf(event.Arguments)}
	var shell struct{ Command, Cmd json.RawMessage }
	_ = json.Unmarshal(event.Arguments, &shell) // Arguments that are no object have no command.
	call.isCommand = shell.Command != nil || shell.Cmd != nil
	call.subject = cmp.Or(commaList(editedPaths(call.edits)...), transcript.Describe(event.Arguments, v.out.width))
	v.open = append(v.open, call)
	v.printCall(call, "●")
}

func editedPaths(edits []fileEdit) []string {
	var paths []string
	for _, edit := range edits {
		paths = append(paths, edit.path)
	}
	return slices.Compact(paths)
}

func (v *richView) printCall(call *openCall, mark string) {
	v.leaveProse()
	line := v.out.paint(cyan, run.Headline(mark+" "+call.name, v.out.width)) + " " + v.out.paint(plain, run.Headline(call.subject, v.out.width))
	v.out.styledLines([]string{termtext.Cut(line, v.out.width-1)})
	v.lastCall = call
}

func (v *richView) addResult(event run.Event) {
	i := slices.IndexFunc(v.open, func(call *openCall) bool { return call.id == event.ID })
	if i < 0 {
		v.basic.show(event)
		return
	}
	call := v.open[i]
	if event.Partial {
		call.output += event.Text
		call.output = call.output[max(0, len(call.output)-maxTailBytes):]
		return
	}
	v.open = slices.Delete(v.open, i, i+1)
	v.settledSome = v.settledSome || call.output != ""

	var lines []string
	switch {
	case event.IsError:
		lines = v.tailLines(cmp.Or(event.Text, "failed"), endedTailLines, red, "  ✗ ")
	case len(call.edits) > 0:
		lines = v.diffLines(call.edits)
	case call.isCommand && event.Text != "(no output)":
		lines = v.tailLines(cmp.Or(event.Text, call.output), endedTailLines, dim, "  │ ")
	}
	if len(lines) == 0 {
		return
	}
	v.flush()
	// Where calls overlap, a result has to say which it belongs to.
	if v.lastCall != call {
		v.printCall(call, "↳")
	}
	v.out.styledLines(lines)
}

// tailLines returns the last lines of a command's output as a terminal would have left them, but without any styles of their own.
func (v *richView) tailLines(output string, count int, look style, prefix string) []string {
	output = strings.TrimRight(ansi.Strip(strings.ToValidUTF8(output, "")), " \t\r\n")
	if output == "" {
		return nil
	}
	lines := termtext.Last(strings.Split(output, "\n"), count)
	for i, line := range lines {
		// A progress bar draws itself again after each carriage return.
		line = strings.TrimRight(line, "\r")
		line = line[strings.LastIndexByte(line, '\r')+1:]
		lines[i] = v.fitted(look, prefix+line)
	}
	return lines
}

func (v *richView) diffLines(edits []fileEdit) []string {
	var lines []string
	severalFiles := len(editedPaths(edits)) > 1
	hidden := 0
	add := func(look style, text string) {
		if len(lines) < maxDiffLines {
			lines = append(lines, v.fitted(look, "  "+text))
		} else {
			hidden++
		}
	}
	for n, edit := range edits {
		startsFile := n == 0 || edit.path != edits[n-1].path
		if severalFiles && startsFile {
			add(bold, run.Headline(edit.path, v.out.width))
		}
		for i, line := range edit.lines {
			switch {
			case line[0] != '@':
				add(cmp.Or(patchStyles[line[0]], dim), line[:1]+" "+line[1:])
			case i > 0 || !startsFile:
				add(dim, "⋮")
			}
		}
	}
	if hidden > 0 {
		lines = append(lines, v.fitted(dim, fmt.Sprintf("  … and %s", plural(hidden, "more line"))))
	}
	return lines
}

// fitted returns one line of text, styled and cut to the screen's width.
func (v *richView) fitted(look style, line string) string {
	return v.out.paint(look, termtext.Cut(sanitize(line), v.out.width-1))
}

// progress returns the lines that are not final: the end of a running command's output, and text that is still arriving.
func (v *richView) progress() []string {
	var lines []string
	for _, call := range slices.Backward(v.open) {
		if lines = v.tailLines(call.output, runningTailLines, dim, "  │ "); len(lines) > 0 {
			break
		}
	}
	if prose := v.proseLines(v.unsettled); len(prose) > 0 {
		lines = slices.Concat(lines, []string{""}, prose)
	}
	return lines
}

// activity says in a word or two what the agent is doing.
func (v *richView) activity() string {
	switch {
	case v.checking:
		return "checking"
	case len(v.open) > 1:
		return plural(len(v.open), "tool call")
	case len(v.open) == 1:
		return run.Headline(v.open[0].name, 24)
	case v.unsettled != "" && v.lastChunk.Type == run.EventThinking:
		return "thinking"
	case v.unsettled != "":
		return "writing"
	}
	return "working"
}
