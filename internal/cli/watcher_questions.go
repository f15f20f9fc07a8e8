package cli

import (
	"bufio"
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/cli/live"
	"github.com/dispatch/dispatch/internal/core/run"
)

// leaveQuestionID is the ID of the question that Ctrl-C raises. The other questions have the ids of their approvals.
const leaveQuestionID = "leave"

// questions holds what a watcher is asking the user: whether to leave after Ctrl-C, and the run's approvals.
type questions struct {
	// answers delivers the line that is being read for a question, where the terminal is not read all the time.
	// It is nil while none is.
	answers chan live.Input
	// askingToLeave is true while the open question is whether to stop the run or detach from it.
	askingToLeave bool
	// pending are the approvals that wait for an answer. Unless askingToLeave is set, the first is the open question.
	pending []run.Approval
}

func (q *questions) questionOpen() bool { return q.openQuestion().ID != "" }

// openQuestion returns the question that the user is to answer now. It is zero if there is none.
func (q *questions) openQuestion() live.Question {
	switch {
	case q.askingToLeave:
		return live.Question{ID: leaveQuestionID, Text: "[s]top the run, [d]etach and leave it running, or [k]eep watching?"}
	case len(q.pending) == 0:
		return live.Question{}
	case q.pending[0].Action == nil:
		return live.Question{ID: q.pending[0].ID, Text: "Your answer (or nothing, to let it decide):"}
	}
	return live.Question{ID: q.pending[0].ID, Text: "Allow it? [y/N, or a reason for no]"}
}

// showQuestion shows the open question, or takes the last one away. It starts to read a line unless the input is being read already.
func (w *watcher) showQuestion() {
	question := w.openQuestion()
	if w.live != nil {
		w.live.Ask(question)
		return
	}
	if question.ID == "" {
		return
	}
	w.stdout.endLine()
	w.stderr.endLine()
	w.stderr.write(bold, question.Text+" ")
	if w.answers != nil || w.inputs != nil {
		return
	}
	answers := make(chan live.Input, 1)
	w.answers = answers
	go func() {
		line, err := bufio.NewReader(w.In).ReadString('\n')
		if err != nil {
			answers <- live.Input{Kind: live.Ended}
			return
		}
		answers <- live.Input{Kind: live.Entered, Text: line}
	}()
}

// dropQuestions forgets the questions about a run that has ended.
func (w *watcher) dropQuestions() {
	w.askingToLeave = false
	w.pending = nil
	w.showQuestion()
}

func (w *watcher) askToLeave() {
	w.askingToLeave = true
	if w.live == nil {
		w.stderr.write(plain, "\n") // The terminal has echoed ^C.
	}
	w.showQuestion()
}

// askNextApproval asks about the first pending approval, if there is one. The question whether to leave goes first.
func (w *watcher) askNextApproval() {
	if w.askingToLeave {
		return
	}
	if len(w.pending) > 0 {
		w.stdout.endLine()
		// This is not wrapped, since a line break would change what a command means.
		w.stderr.endLine()
		w.stderr.write(yellow, describeApproval(w.pending[0])+"\n")
	}
	w.showQuestion()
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

// handleAnswer takes a typed text as the answer to the open question.
func (w *watcher) handleAnswer(ctx context.Context, line string) error {
	line = strings.TrimSpace(line)
	if w.askingToLeave {
		return w.answerLeaving(ctx, line)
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
func (w *watcher) answerLeaving(ctx context.Context, answer string) error {
	switch strings.ToLower(answer) {
	case "d", "detach":
		return errLeave
	case "s", "stop":
		return w.stop(ctx)
	}
	w.askingToLeave = false
	w.askNextApproval()
	return nil
}

// stop asks for the current run to be stopped. Its end comes with its events.
func (w *watcher) stop(ctx context.Context) error {
	w.dropQuestions()
	_, err := w.postToRun(ctx, w.current.ID, "stop", api.Message{})
	return err
}
