package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/cli/live"
	"github.com/dispatch/dispatch/internal/cli/termtext"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// historyFile is in the data folder.
	historyFile = "history"
	// redrawInterval is how often the status line, and the output that is still arriving, are drawn again.
	redrawInterval = 125 * time.Millisecond
	// maxEchoedLines is how much of a sent message stays on the screen.
	maxEchoedLines = 12
)

// liveScreen is the editor and the status line of a watcher at a terminal.
type liveScreen struct {
	*live.Terminal
	history *live.History
	redraw  *time.Ticker
}

// progress is what the status line says about the chain that a watcher follows.
type progress struct {
	who   string
	since time.Time
	// waitingFor is what the run waits for now, and announcedWait the last such reason that was printed.
	waitingFor, announcedWait string
	// ended is the usage of the attempts that have ended, and attempt that of the current one, by its events.
	ended, attempt run.Usage
	// reportedMicros is the current attempt's cost by its log, which has that of its subagents too.
	reportedMicros int64
}

func (p *progress) total() run.Usage {
	attempt := p.attempt
	attempt.CostMicros = max(attempt.CostMicros, p.reportedMicros)
	return p.ended.Add(attempt)
}

// endAttempt books the final usage of an attempt.
func (p *progress) endAttempt(log run.Log) {
	*p = progress{who: p.who, since: p.since, ended: p.ended.Add(log.Usage)}
}

// showsRichly reports whether all output goes to a terminal that can do more than print lines.
func (a *app) showsRichly() bool {
	return a.stdout.terminal && a.stderr.terminal && hasCapableTerminal(a.Getenv)
}

// startEditor puts the editor and the status line at the bottom of the terminal, if it can be had.
func (w *watcher) startEditor() {
	fd, canType := terminalFD(w.In)
	if w.rich == nil || !canType || !inForeground(fd) {
		return
	}
	// What was typed before `dispatch run` began is likely the shell's next command, and must not become a message.
	if !w.takesMessages && hasTypedAhead(fd) {
		return
	}
	history := live.OpenHistory(w.api.Home.Path(historyFile))
	terminal := live.Start(live.Options{
		In:         w.In,
		Out:        w.Err,
		Colour:     termtext.Painter(w.stderr.colour),
		History:    history,
		Size:       w.stderr.size,
		MaxBytes:   run.MaxPromptBytes,
		Interrupts: w.interrupts,
	})
	w.live = &liveScreen{Terminal: terminal, history: history, redraw: time.NewTicker(redrawInterval)}
	w.inputs = terminal.Inputs()
	w.stdout.redirect(terminal)
	w.stderr.redirect(terminal)
	w.live.SetCompletions(w.localCompletions())
}

// closeEditor gives the terminal back, and shows what was typed and never sent.
func (w *watcher) closeEditor() {
	if w.live == nil {
		return
	}
	w.live.redraw.Stop()
	unsent := w.live.Close()
	w.stdout.redirect(w.Out)
	w.stderr.redirect(w.Err)
	for _, text := range unsent {
		w.warnf("Not sent, but in the history of `%s chat`: %s", w.program, run.Headline(text, 200))
	}
	if err := w.live.history.Err(); err != nil {
		w.warnf("%v", err)
	}
	w.live = nil
}

// redraws fires whenever the status line is due. Without an editor it never does.
func (w *watcher) redraws() <-chan time.Time {
	if w.live == nil {
		return nil
	}
	return w.live.redraw.C
}

// drawProgress shows how the current run stands.
func (w *watcher) drawProgress() {
	if w.live == nil {
		return
	}
	w.stderr.refreshWidth()
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧")
	frame := spinner[time.Now().UnixMilli()/redrawInterval.Milliseconds()%int64(len(spinner))]
	activity := cmp.Or(labelled("waiting for", run.Headline(w.progress.waitingFor, 36)), w.rich.activity())
	age := max(time.Since(w.progress.since), 0).Truncate(time.Second)
	facts := strings.Join([]string{activity, age.String(), formatCost(w.progress.total()), w.progress.who}, " · ")
	w.live.SetStatus(live.Status{
		Progress:    append(w.rich.progress(), ""),
		Line:        w.stderr.paint(cyan, string(frame)) + " " + w.stderr.paint(dim, facts),
		Placeholder: "type to steer · / for commands · Ctrl-C to stop or detach",
	})
}

// drawIdle shows the status line between two runs.
func (w *watcher) drawIdle(line, placeholder string) {
	if w.live != nil {
		w.live.SetStatus(live.Status{Progress: []string{""}, Line: w.stderr.paint(dim, line), Placeholder: placeholder})
	}
}

// echo leaves what the user has entered on the screen, since the editor is empty again.
func (w *watcher) echo(prompt, text string) {
	if w.live == nil {
		w.stderr.midLine = false // The terminal has echoed the text and its newline.
		return
	}
	w.rich.lastCall = nil
	lines := termtext.Wrap(sanitize(strings.TrimRight(text, "\n")), w.stderr.width-3)
	if hidden := len(lines) - maxEchoedLines; hidden > 1 {
		lines = append(lines[:maxEchoedLines], fmt.Sprintf("… and %d more lines", hidden))
	}
	w.stderr.line(bold, "\n%s %s", prompt, strings.Join(lines, "\n  "))
}
