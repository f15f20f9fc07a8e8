package cli

import (
	"bufio"
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// questions holds what a watcher is asking the user: whether to leave after Ctrl-C, and the run's approvals.
// Outside a chat, the terminal is read only while a question is open.
type questions struct {
	// answers delivers the line that is being read, and is nil while none is. At the end of the input it is closed
	// without a line.
	answers chan string
	// askingToLeave is true while the open question is whether to stop the run or detach from it.
	askingToLeave bool
	// pending are the approvals that wait for an answer. Unless askingToLeave is set, the first is the open question.
	pending []run.Approval
}

func (q *questions) questionOpen() bool {
	return q.askingToLeave || len(q.pending) > 0
}

// ask prints a question, and starts to read a line unless the input is being read already.
func (w *watcher) ask(question string) {
	w.stdout.endLine()
	w.stderr.endLine()
	w.stderr.write(bold, question+" ")
	if w.answers != nil || w.chatLines != nil {
		return
	}
	answers := make(chan string, 1)
	w.answers = answers
	go func() {
		defer close(answers)
		if line, err := bufio.NewReader(w.In).ReadString('\n'); err == nil {
			answers <- line
		}
	}()
}

func (w *watcher) askToLeave() {
	w.askingToLeave = true
	w.stderr.write(plain, "\n")
	w.ask("[s]top the run, [d]etach and leave it running, or [k]eep watching?")
}

// askNextApproval asks about the first pending approval, if there is one.
func (w *watcher) askNextApproval() {
	if len(w.pending) == 0 {
		return
	}
	approval := w.pending[0]
	w.stdout.endLine()
	w.warnf("%s", describeApproval(approval))
	if approval.Action == nil {
		w.ask("Your answer (or nothing, to let it decide):")
	} else {
		w.ask("Allow it? [y/N, or a reason for no]")
	}
}

// trackApprovals updates the pending approvals from one of the run's events.
func (w *watcher) trackApprovals(ctx context.Context, event run.Event) {
	if event.Type != run.EventDebug || !w.interactive() {
		return
	}
	switch event.Code {
	case run.CodeApprovalAsked:
		w.addPending(ctx, event.ID)
	case run.CodeApprovalSettled:
		// Somebody else may have answered it, as in the console.
		w.removePending(event.ID)
	}
}

func (w *watcher) addPending(ctx context.Context, approvalID string) {
	var approval run.Approval
	err := client.Patiently(ctx, w.warnServerAway, func() (err error) {
		approval, err = client.Get[run.Approval](ctx, w.api, client.Route(nil, "approvals", approvalID))
		return err
	})
	if err != nil {
		return
	}
	if approval.State != run.ApprovalPending {
		return
	}
	w.pending = append(w.pending, approval)
	if len(w.pending) == 1 {
		w.askNextApproval()
	}
}

func (w *watcher) removePending(approvalID string) {
	i := slices.IndexFunc(w.pending, func(approval run.Approval) bool { return approval.ID == approvalID })
	if i < 0 {
		return
	}
	w.pending = slices.Delete(w.pending, i, i+1)
	if i == 0 {
		w.askNextApproval()
	}
}

// handleAnswer takes a typed line, with its newline, as the answer to the open question.
func (w *watcher) handleAnswer(ctx context.Context, runID, line string) error {
	if line == "" {
		// The input has ended, so nobody is left to ask.
		return w.detach(runID)
	}
	w.answers = nil
	w.stderr.midLine = false // The terminal has echoed the user's newline.
	line = strings.TrimSpace(line)

	if w.askingToLeave {
		return w.answerLeaving(ctx, runID, line)
	}
	if len(w.pending) > 0 {
		approval := w.pending[0]
		w.pending = w.pending[1:]
		err := client.Patiently(ctx, w.warnServerAway, func() error {
			return w.postDecision(ctx, approval.ID, parseDecision(approval, line))
		})
		if err != nil {
			w.warnf("%v", err)
		}
	}
	w.askNextApproval()
	return nil
}

// answerLeaving acts on the answer to the question that Ctrl-C raises. Any answer but stop or detach keeps watching.
func (w *watcher) answerLeaving(ctx context.Context, runID, answer string) error {
	switch strings.ToLower(answer) {
	case "d", "detach":
		return w.detach(runID)
	case "s", "stop":
		w.askingToLeave = false
		w.pending = nil
		_, err := w.postToRun(ctx, runID, "stop", api.Message{})
		return err
	}
	w.askingToLeave = false
	w.askNextApproval()
	return nil
}
