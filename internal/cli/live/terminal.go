// Package live keeps a line editor and a status line at the bottom of a terminal, while output scrolls by above them.
//
// Bubble Tea reads the keys and pastes, and draws. The text area of its companion Bubbles is not used: it imports Lip Gloss
// and a clipboard package, which run `tmux info` and search the PATH while any command of this program starts.
package live

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

// InputKind says what the user did.
type InputKind int

// The kinds of input.
const (
	// Entered is a text that was ended with Enter.
	Entered InputKind = iota
	// Ended is Ctrl-D with nothing typed, or the end of the input.
	Ended
)

// Input is one thing that the user did.
type Input struct {
	Kind InputKind
	Text string
	// Answers is the ID of the question that was shown when the user began to type the text, if one was.
	Answers string
}

// Question is something that the user is to answer. The zero value is no question.
type Question struct{ ID, Text string }

// Status is what is shown above the editor. Its lines are styled and sanitized already.
type Status struct {
	// Progress is output that is still arriving. Its last lines are shown, as many as there is room for.
	Progress []string
	Line     string
	// Placeholder is shown in the editor while that is empty.
	Placeholder string
}

// Options configure a Terminal.
type Options struct {
	In      io.Reader
	Out     io.Writer
	Colour  termtext.Painter
	History *History
	// Size returns the terminal's present size.
	Size func() (width, height int)
	// MaxBytes is the length of the longest text that can be entered.
	MaxBytes int
	// Interrupts gets Ctrl-C with nothing typed, for which the terminal no longer sends a signal. It must have a buffer.
	Interrupts chan<- os.Signal
}

// maxWaitingInputs is how many inputs can wait for the program to take them. After that, Enter leaves the text in the editor.
const maxWaitingInputs = 64

// Terminal is a terminal with an editor at its bottom. Its methods may be called from any goroutine.
type Terminal struct {
	opts   Options
	inputs chan Input

	mu sync.Mutex
	// model belongs to the program while that runs.
	model *model
	// program is nil while the terminal is released. finished is closed once it has restored the terminal.
	program  *tea.Program
	finished chan struct{}
	// partial is the start of a line that has been written without its end.
	partial []byte
}

// Start takes the terminal over, until Close is called.
func Start(opts Options) *Terminal {
	t := &Terminal{opts: opts, inputs: make(chan Input, maxWaitingInputs)}
	t.model = newModel(opts, t.inputs)
	t.takeOver()
	return t
}

// Inputs delivers what the user does.
func (t *Terminal) Inputs() <-chan Input { return t.inputs }

func (t *Terminal) takeOver() {
	t.mu.Lock()
	defer t.mu.Unlock()
	width, height := t.opts.Size()
	t.model.hidden = false
	// With a profile given, Bubble Tea does not run tmux to find one.
	program := tea.NewProgram(t.model, tea.WithInput(t.opts.In), tea.WithOutput(t.opts.Out), tea.WithWindowSize(width, height),
		tea.WithColorProfile(colorprofile.ANSI), tea.WithoutSignalHandler())
	finished := make(chan struct{})
	t.program = program
	t.finished = finished
	go func() {
		defer close(finished)
		if _, err := program.Run(); err != nil {
			t.model.deliver(Input{Kind: Ended})
		}
	}()
	go t.releaseOnTermination(finished)
}

// releaseOnTermination restores the terminal and ends the process, on SIGTERM or once the user has given up on it.
func (t *Terminal) releaseOnTermination(finished <-chan struct{}) {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	var cause syscall.Signal
	select {
	case <-finished:
		signal.Stop(terminated)
		return
	case <-terminated:
		cause = syscall.SIGTERM
	case <-t.model.abandoned:
		cause = syscall.SIGINT
	}
	t.release()
	os.Exit(128 + int(cause))
}

func (t *Terminal) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.program == nil {
		return
	}
	t.program.Send(change(func(m *model) { m.hidden = true }))
	t.program.Send(tea.QuitMsg{})
	<-t.finished
	t.program = nil
}

// Lend gives the terminal back as it was for as long as use takes, as for a pager. What has been typed stays.
func (t *Terminal) Lend(use func()) {
	t.release()
	defer t.takeOver()
	use()
}

// Close erases the editor and restores the terminal. It returns the messages that were typed and never taken,
// which the history has too.
func (t *Terminal) Close() (unsent []string) {
	t.release()
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.inputs) > 0 {
		if input := <-t.inputs; input.Text != "" && input.Answers == "" {
			unsent = append(unsent, input.Text)
		}
	}
	if draft := t.model.text.String(); strings.TrimSpace(draft) != "" && t.model.answering == "" {
		t.model.history.Add(draft)
		unsent = append(unsent, draft)
	}
	_, _ = t.opts.Out.Write(t.partial)
	t.partial = nil
	return unsent
}

// Write prints whole lines above the editor. The start of a line waits for its end.
func (t *Terminal) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.partial = append(t.partial, data...)
	end := bytes.LastIndexByte(t.partial, '\n')
	if end < 0 {
		return len(data), nil
	}
	lines := string(t.partial[:end])
	t.partial = bytes.Clone(t.partial[end+1:])
	if !t.running() {
		_, err := io.WriteString(t.opts.Out, lines+"\n")
		return len(data), err
	}
	width, height := t.opts.Size()
	// Bubble Tea can only insert as many rows at a time as there are above the editor.
	for _, batch := range batches(termtext.ExpandTabs(lines), width, max(1, height-maxFooterRows(height)-1)) {
		// It also skips an empty text, and the reset keeps a style from a broken line out of the editor.
		t.program.Println(batch + ansi.ResetStyle)
	}
	return len(data), nil
}

func (t *Terminal) running() bool {
	select {
	case <-t.finished:
		return false
	default:
		return true
	}
}

// batches splits lines into texts that take at most maxRows each. Only a line that takes more by itself is broken.
func batches(lines string, width, maxRows int) []string {
	var all, batch []string
	used := 0
	add := func(line string, rows int) {
		if used+rows > maxRows {
			all = append(all, strings.Join(batch, "\n"))
			batch = nil
			used = 0
		}
		batch = append(batch, line)
		used += rows
	}
	for line := range strings.SplitSeq(lines, "\n") {
		rows := strings.Split(ansi.Hardwrap(line, width, true), "\n")
		// A wide character that does not fit the end of a row takes a row that Bubble Tea would not make room for.
		countsRight := len(rows) == max(termtext.Width(line)-1, 0)/width+1
		if len(rows) <= maxRows && countsRight {
			add(line, len(rows))
			continue
		}
		for _, row := range rows {
			add(row, 1)
		}
	}
	return append(all, strings.Join(batch, "\n"))
}

// change is a message that changes the model.
type change func(*model)

func (t *Terminal) apply(c change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running() {
		t.program.Send(c)
	} else {
		c(t.model)
	}
}

// SetStatus replaces what is shown above the editor.
func (t *Terminal) SetStatus(status Status) { t.apply(func(m *model) { m.status = status }) }

// Ask shows a question in place of the status line, until another replaces it. A message that the user has begun stays
// a message, and the question waits for it.
func (t *Terminal) Ask(question Question) { t.apply(func(m *model) { m.question = question }) }

// SetCompletions gives the words that Tab completes. Each starts with / or @.
func (t *Terminal) SetCompletions(all []Completion) {
	t.apply(func(m *model) { m.completer.all = all })
}

// Restore puts a message that could not be sent back into the editor, unless the user has begun another.
func (t *Terminal) Restore(text string) {
	t.apply(func(m *model) {
		if m.text.empty() {
			m.text.set(text)
			m.answering = ""
		}
	})
}
