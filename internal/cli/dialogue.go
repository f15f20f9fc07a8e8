package cli

import (
	"bufio"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// dialogue is the questions that a watcher puts to the human. The terminal is read only while one is open.
type dialogue struct {
	// answers brings the line that is being read, and is nil when none is. It is closed at the end of the input.
	answers chan string
	// leaving is set while the question is whether to stop or detach. Otherwise it is the first of pending.
	leaving bool
	pending []run.Approval
}

func (w *watcher) ask(question string) {
	w.out.endLine()
	w.err.endLine()
	w.err.write(bold, question+" ")
	if w.answers != nil || w.lines != nil {
		return
	}
	answers := make(chan string, 1)
	w.answers = answers
	go func() {
		if line, err := bufio.NewReader(w.In).ReadString('\n'); err == nil {
			answers <- line
		}
		close(answers)
	}()
}

func (w *watcher) askToLeave() {
	w.leaving = true
	w.err.write(plain, "\n")
	w.ask("[s]top the run, [d]etach and leave it running, or [k]eep watching?")
}

// notice keeps track of the approvals that the run asks for.
func (w *watcher) notice(ctx context.Context, e run.Event) {
	if e.Type != run.EventDebug || !w.interactive() {
		return
	}
	switch e.Code {
	case run.CodeApprovalAsked:
		var a run.Approval
		err := client.Patiently(ctx, w.away, func() (err error) {
			a, err = client.Get[run.Approval](ctx, w.api, client.Route(nil, "approvals", e.ID))
			return err
		})
		if err == nil && a.State == run.ApprovalPending {
			if w.pending = append(w.pending, a); len(w.pending) == 1 {
				w.askNext()
			}
		}
	case run.CodeApprovalSettled: // perhaps by somebody else
		if i := slices.IndexFunc(w.pending, func(a run.Approval) bool { return a.ID == e.ID }); i >= 0 {
			if w.pending = slices.Delete(w.pending, i, i+1); i == 0 {
				w.askNext()
			}
		}
	}
}

func (w *watcher) askNext() {
	if len(w.pending) == 0 {
		return
	}
	a := w.pending[0]
	w.out.endLine()
	w.err.line(yellow, "%s", describeApproval(a))
	if a.Action == nil {
		w.ask("Your answer (or nothing, to let it decide):")
	} else {
		w.ask("Allow it? [y/N, or a reason for no]")
	}
}

// describeApproval shows all of what is asked: nobody should approve a command of which they saw a part.
func describeApproval(a run.Approval) string {
	if a.Action != nil {
		return a.AgentName + " wants to use " + a.Action.Tool + ":\n  " + strings.ReplaceAll(a.Action.Detail(), "\n", "\n  ") + "\n" + a.Text
	}
	text := a.AgentName + " asks: " + a.Text
	for i, option := range a.Options {
		text += "\n  " + strconv.Itoa(i+1) + ". " + option
	}
	return text
}

func (w *watcher) answer(ctx context.Context, runID, line string) (err error) {
	if line == "" { // the input has ended, so nobody is left to ask
		return w.detach(runID)
	}
	w.answers, w.err.midLine, line = nil, false, strings.TrimSpace(line)
	switch word := strings.ToLower(line); {
	case w.leaving && (word == "d" || word == "detach"):
		return w.detach(runID)
	case w.leaving && (word == "s" || word == "stop"):
		w.leaving, w.pending = false, nil
		_, err = client.Post[run.Log](ctx, w.api, client.Route(nil, "runs", runID, "stop"), api.Message{})
		return err
	case w.leaving:
		w.leaving = false
	case len(w.pending) > 0:
		a := w.pending[0]
		w.pending = w.pending[1:]
		err = client.Patiently(ctx, w.away, func() error { return w.settle(ctx, a.ID, decisionOf(a, line)) })
		if err != nil {
			w.err.line(yellow, "%v", err)
		}
	}
	w.askNext()
	return nil
}

func decisionOf(a run.Approval, line string) run.Decision {
	if a.Action == nil {
		if n, err := strconv.Atoi(line); err == nil && n >= 1 && n <= len(a.Options) {
			line = a.Options[n-1]
		}
		return run.Decision{Grant: line != "", Answer: line}
	}
	switch strings.ToLower(line) {
	case "y", "yes":
		return run.Decision{Grant: true}
	case "n", "no":
		return run.Decision{}
	}
	return run.Decision{Answer: line}
}
