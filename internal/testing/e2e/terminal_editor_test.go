package e2e

import (
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"github.com/dispatch/dispatch/internal/core/run"
)

// emulated is the CLI on a terminal of 80 columns that can move its cursor, so that a test sees what a person would.
type emulated struct {
	w    *world
	cmd  *exec.Cmd
	keys io.Writer

	mu     sync.Mutex
	screen *vt.Emulator
}

func (w *world) emulated(args ...string) *emulated {
	const columns, rows = 80, 100
	e := &emulated{w: w, cmd: w.command("dispatch", args...), screen: vt.NewEmulator(columns, rows)}
	e.cmd.Env = append(e.cmd.Environ(), "TERM=xterm-256color")
	terminal, err := pty.StartWithSize(e.cmd, &pty.Winsize{Cols: columns, Rows: rows})
	w.check(err)
	e.keys = terminal
	go func() { _, _ = io.Copy(e, terminal) }()
	// These are the emulator's answers to queries. It waits until they have been read.
	go func() {
		_, _ = io.Copy(terminal, e.screen)
		_, _ = io.Copy(io.Discard, e.screen)
	}()
	w.t.Cleanup(func() {
		_ = terminal.Close()
		if w.t.Failed() {
			w.t.Logf("the screen:\n%s", e.text())
		}
		_ = e.screen.InputPipe().(io.Closer).Close()
	})
	return e
}

func (e *emulated) Write(data []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.screen.Write(data)
}

func (e *emulated) text() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.screen.String()
}

// on waits for text to be on the screen, and then types keys.
func (e *emulated) on(text, keys string) {
	e.w.t.Helper()
	e.w.eventually(text+" on the screen", func() bool { return strings.Contains(e.text(), text) })
	_, _ = io.WriteString(e.keys, keys)
}

func TestTerminalEditor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `
scenes:
  - when: "line 5"
    steps:
      - {text: "Starting **now**.", hold: start, calls: [{name: edit, arguments: {path: README.md, old_string: hello, new_string: goodbye}}]}
      - shell: touch one
  - when: hang
    steps: [{text: Hanging on., hold: hang}]
  - when: turn left
    steps: [{text: Turned left.}]
`})
	w.dispatch("policy", "set", "touch", "prompt")
	const pasted = "line 1\nline 2\n\tline 3\nline 4\nline 5"

	e := w.emulated("chat", "--space", "s")
	e.on("a message", "/gaol win\r")
	e.on("did you mean /goal?", "\x1b[200~"+pasted+"\x1b[201~\r")
	e.on("writing · ", "yes")
	e.on("> yes", "")
	w.model.Release("start")
	// Neither the output nor the approval has disturbed the message that was begun.
	e.on("  - hello\n  + goodbye", "")
	e.on("clear it with Ctrl-C.\n> yes", "\x03")
	e.on("Allow it?", "y\r")
	e.on("in this chat", "/di\t--stat\r")
	e.on("2 files changed, 1 insertion", "")
	e.on("a message", "/exit\r")
	w.check(e.cmd.Wait())
	if logs := w.runsIn("s"); len(logs) != 1 || logs[0].Task != run.Headline(pasted, 100) {
		t.Errorf("the runs are %+v", logs)
	}

	id := w.dispatch("run", "--space", "s", "--detach", "hang")
	e = w.emulated("attach", id)
	e.on("type to steer", "turn lft\x1b[D\x1b[De\r")
	e.on("gets the message", "\x1b[A\x1b[A\x1b[A")
	e.on("> /diff --stat", "")
	w.model.Release("hang")
	e.on("Turned left.", "")
	e.on("Not sent, but in the history", "")
	w.check(e.cmd.Wait())
}
