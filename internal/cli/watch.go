package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/run"
)

// watching says how to follow a run that a command has started.
type watching struct{ detach, json bool }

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
	current run.Log
	show    func(run.Event)
	dialogue
}

// watch shows a chain to its end, and returns the exit status that its outcome calls for.
func (a *app) watch(ctx context.Context, l run.Log, how watching) error {
	if how.detach {
		a.out.line(plain, "%s", l.ID)
		return nil
	}
	w := &watcher{app: a, current: l, show: (&renderer{words: a.out, rest: a.err}).show}
	if how.json {
		w.show = jsonLines(a.Out)
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	a.err.line(dim, "Run %s · %s on %s · space %s", run.ShortID(l.ID), l.AgentName, l.Model, l.SpaceName)
	for {
		if err := w.attempt(ctx, interrupts); err != nil {
			return err
		}
		if w.current.NextRunID == "" {
			return a.report(w.current)
		}
		a.err.line(yellow, "%s: %s\nRecovering as run %s…", w.current.Outcome(), w.current.Summary, run.ShortID(w.current.NextRunID))
		w.current = run.Log{ID: w.current.NextRunID}
	}
}

// attempt follows the current run to its done event, and then reads its log.
func (w *watcher) attempt(ctx context.Context, interrupts <-chan os.Signal) error {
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
			w.show(e)
			w.notice(ctx, e)
			quiet.Reset(time.Second)
		case <-away:
			w.away()
		case <-quiet.C:
			waitingFor = w.mentionWait(ctx, stream.RunID, waitingFor)
		case <-interrupts:
			if w.leaving || !w.interactive() {
				return w.detach(stream.RunID)
			}
			w.askToLeave()
		case answer := <-w.answers:
			if err := w.answer(ctx, stream.RunID, answer); err != nil {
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
	if l.WaitingFor != before && l.WaitingFor != "" && w.answers == nil {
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

// report prints a closed run's outcome and the next command, and returns its exit status.
func (a *app) report(l run.Log) error {
	a.out.endLine()
	id := run.ShortID(l.ID)
	if text := deliverables(l.Deliverables); text != "" {
		a.err.line(plain, "\n%s", text)
	}
	mark, look := lookOf(l)
	changed, some := changes(l.Repos...)
	a.err.line(look, "\n%s %s · %s · %s · %s", mark, l.Outcome(), changed, cost(l.Usage), elapsed(l))
	if !l.Delivered {
		a.err.line(plain, "%s\n%s", l.Summary, l.Remedy)
	}
	if n := len(l.DeniedActions); n > 0 {
		a.err.line(yellow, "Denied: %s. `%s show %s` lists them.", plural(n, "tool call"), a.name, id)
	}
	if l.SaveError != "" {
		a.err.line(red, "The work could not be saved, and is still in the space: %s", l.SaveError)
	}
	switch {
	case l.Plan != nil && l.ApprovedAs == "":
		a.err.line(plain, "Next: %s approve %s", a.name, id)
	case some:
		a.err.line(plain, "Next: %[1]s diff %[2]s, then %[1]s fetch %[2]s", a.name, id)
	case l.Delivered:
		a.err.line(plain, "Next: %s run --space %s \"…\"", a.name, quoted(l.SpaceName))
	}
	return statusOf(l)
}

func statusOf(l run.Log) error {
	switch {
	case l.Delivered:
		return nil
	case l.Status == run.Completed:
		return exitNotDelivered
	}
	return exitFailed
}

func deliverables(d run.Deliverables) string {
	var lines []string
	if d.Plan != nil {
		lines = append(lines, "Plan: "+d.Plan.String())
	}
	if p := d.Proposal; p != nil {
		lines = append(lines, fmt.Sprintf("Proposal, for %s: %s", run.Dollars(p.BudgetCents*10_000), p.Goal))
		for _, ticket := range p.Tickets {
			ticket.Title = ticket.Role + ": " + ticket.Title
			lines = append(lines, ticket.String())
		}
	}
	for _, f := range d.Findings {
		place := f.Path
		if f.Line > 0 {
			place += fmt.Sprint(":", f.Line)
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("[%s] %s (%s)\n  %s", f.Severity, f.Title, cmp.Or(place, "general"), f.Detail)))
	}
	if len(d.Output) > 0 {
		lines = append(lines, "Output: "+string(d.Output))
	}
	return strings.Join(lines, "\n")
}
