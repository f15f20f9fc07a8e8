package cli

import (
	"context"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// watching says how to follow a run that a command has started.
type watching struct {
	detach, json bool
	// aside, if set, is work that would take the cores from a start. It is called whenever the run is past its launch, or quiet.
	aside func()
}

func (w *watching) flags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&w.detach, "detach", "d", false, "print the run's id, and leave it running")
	cmd.Flags().BoolVar(&w.json, "json", false, "print the events as JSON, one a line")
}

// interactive reports whether there is a human to put a question to.
func (a *app) interactive() bool {
	_, in := terminal(a.In)
	_, out := terminal(a.Err)
	return in && out
}

// attending is the caller of a run that this command goes on to watch.
func (a *app) attending(w watching) api.Caller {
	caller := a.caller()
	caller.Attached = !w.detach && a.interactive()
	return caller
}

func (a *app) attachCommand() *cobra.Command {
	return command("attach RUN", "Watch a run to its end, and answer its approvals", func(ctx context.Context, args []string) error {
		l, err := a.log(ctx, args[0])
		if err != nil {
			return err
		}
		return a.watch(ctx, l, watching{})
	})
}

// watcher is one command's attachment to a chain.
type watcher struct {
	*app
	current    run.Log
	show       func(run.Event)
	aside      func()
	interrupts chan os.Signal
	// quiet leaves out the hint at the next command, since another run follows.
	quiet bool
	dialogue
	// In a chat, lines brings all that is typed, and send takes what is no answer to a question.
	lines <-chan string
	send  func(text string)
}

func (a *app) watcher(how watching) *watcher {
	w := &watcher{app: a, show: (&renderer{words: a.out, rest: a.err}).show, interrupts: make(chan os.Signal, 1)}
	if w.aside = how.aside; w.aside == nil {
		w.aside = func() {}
	}
	if how.json {
		w.show = jsonLines(a.Out)
	}
	signal.Notify(w.interrupts, os.Interrupt)
	return w
}

func (w *watcher) close() { signal.Stop(w.interrupts) }

// watch shows a chain to its end, and returns the exit status that its outcome calls for.
func (a *app) watch(ctx context.Context, l run.Log, how watching) error {
	if how.detach {
		a.out.line(plain, "%s", l.ID)
		return nil
	}
	w := a.watcher(how)
	defer w.close()
	return w.follow(ctx, l)
}

func (w *watcher) follow(ctx context.Context, l run.Log) error {
	a := w.app
	a.err.line(dim, "Run %s · %s on %s · space %s", run.ShortID(l.ID), l.AgentName, l.Model, l.SpaceName)
	for w.current, w.pending = l, nil; ; {
		if err := w.attempt(ctx); err != nil {
			return err
		}
		if w.current.NextRunID == "" {
			return a.report(w.current, w.send == nil && !w.quiet)
		}
		a.err.line(yellow, "%s: %s\nRecovering as run %s…", w.current.Outcome(), w.current.Summary, run.ShortID(w.current.NextRunID))
		w.current = run.Log{ID: w.current.NextRunID}
	}
}

// attempt follows the current run to its done event, and then reads its log.
func (w *watcher) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, away, ended := make(chan run.Event), make(chan struct{}, 1), make(chan error, 1)
	stream := client.Stream{RunID: w.current.ID, Follow: true, Approver: w.interactive(), Away: func() { away <- struct{}{} }}
	go func() {
		var l run.Log
		err := w.api.Events(ctx, stream, func(e run.Event) { events <- e })
		if err == nil {
			err = client.Patiently(ctx, func() {}, func() (err error) { l, err = w.log(ctx, stream.RunID); return err })
			w.current = l // read only after ended
		}
		ended <- err
	}()
	quiet := time.NewTicker(time.Second)
	defer quiet.Stop()

	for waitingFor := ""; ; {
		incoming := events
		if w.leaving {
			incoming = nil // the question stays the last thing on the screen
		}
		select {
		case e := <-incoming:
			if e.Code != run.CodeLaunch {
				w.aside()
			}
			w.show(e)
			w.notice(ctx, e)
			quiet.Reset(time.Second)
		case <-away:
			w.away()
		case <-quiet.C:
			w.aside()
			waitingFor = w.mentionWait(ctx, stream.RunID, waitingFor)
		case <-w.interrupts:
			if w.leaving || !w.interactive() {
				return w.detach(stream.RunID)
			}
			w.askToLeave()
		case answer := <-w.answers:
			if err := w.answer(ctx, stream.RunID, answer); err != nil {
				return err
			}
		case line, open := <-w.lines:
			if err := w.typed(ctx, stream.RunID, line, open); err != nil {
				return err
			}
		case err := <-ended:
			return err
		}
	}
}

// mentionWait says what a quiet run waits for, when that has changed.
func (w *watcher) mentionWait(ctx context.Context, runID, before string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	l, err := w.log(ctx, runID)
	if err != nil {
		return before
	}
	if l.WaitingFor != before && l.WaitingFor != "" && len(w.pending) == 0 && !w.leaving {
		w.out.endLine()
		w.err.line(yellow, "Waiting for %s", l.WaitingFor)
	}
	return l.WaitingFor
}

func (w *watcher) detach(runID string) error {
	w.out.endLine()
	w.err.line(plain, "Detached. The run goes on: `%[1]s attach %[2]s` or `%[1]s stop %[2]s`.", w.name, run.ShortID(runID))
	return exitInterrupted
}
