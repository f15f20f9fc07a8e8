package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/dispatch/dispatch/internal/core/run"
)

// console is the CLI on a terminal, with a person at it.
type console struct {
	w        *world
	cmd      *exec.Cmd
	terminal *os.File

	mu     sync.Mutex
	screen strings.Builder
	// seen is how much of the screen earlier waits have used up.
	seen int
}

func (w *world) console(args ...string) *console {
	c := &console{w: w, cmd: w.command("dispatch", args...)}
	var err error
	c.terminal, err = pty.Start(c.cmd)
	w.check(err)
	go func() { _, _ = io.Copy(c, c.terminal) }()
	w.t.Cleanup(func() {
		_ = c.terminal.Close()
		if c.mu.Lock(); w.t.Failed() {
			w.t.Logf("the screen:\n%s", c.screen.String())
		}
		c.mu.Unlock()
	})
	return c
}

func (c *console) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.screen.Write(data)
}

// on waits for text to appear, and then types keys.
func (c *console) on(text, keys string) {
	c.w.t.Helper()
	c.w.eventually(text+" on the screen", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := strings.Index(c.screen.String()[c.seen:], text)
		if i >= 0 {
			c.seen += i + len(text)
		}
		return i >= 0
	})
	_, _ = c.terminal.WriteString(keys)
}

func (c *console) exits(want int) {
	c.w.t.Helper()
	if _ = c.cmd.Wait(); c.cmd.ProcessState.ExitCode() != want {
		c.w.t.Errorf("the exit status is %d, want %d", c.cmd.ProcessState.ExitCode(), want)
	}
}

func TestTerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `
scenes:
  - when: ask
    steps:
      - {thinking: Careful now., shell: touch one}
      - shell: touch two
      - calls: [{name: ask_user, arguments: {question: 'Which?', options: [red, blue]}}]
  - when: hang
    steps: [{text: Hanging on., hold: never}]
`})
	w.dispatch("policy", "set", "touch", "prompt")

	c := w.console("run", "--space", "s", "ask")
	c.on("\x1b[2mCareful", "")
	c.on("Allow it?", "y\n")
	c.on("Allow it?", "one is enough\n")
	c.on("Your answer", "2\n")
	c.on("1 file changed", "")
	c.exits(0)
	results := textOf(w.events(w.newestIn("s").ID), run.EventToolResult)
	w.contains(results, "one is enough")
	w.contains(results, "blue")

	c = w.console("takeover", "s")
	c.on("(sandbox) app", "echo $((6*7)) | tee answer\n")
	c.on("42", "exit\n")
	c.on("answer | 1 +", "")
	c.exits(0)

	c = w.console("run", "--space", "s", "hang")
	c.on("Hanging", "\x03")
	c.on("[d]etach", "d\n")
	c.exits(130)
	id := w.newestIn("s").ID
	if w.log(id).Closed() {
		t.Fatal("detaching ended the run")
	}
	c = w.console("attach", id)
	c.on("Hanging", "\x03")
	c.on("[s]top", "s\n")
	c.on("Stopped by ada", "")
	c.exits(1)
}
