package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) approvalsCommand() *cobra.Command {
	route := func([]string) string { return "approvals" }
	return queryCommand(a, "approvals", "List the actions and questions that wait for a human", route, a.printApprovals)
}

func (a *app) printApprovals(pending []run.Approval) {
	if len(pending) == 0 {
		a.notef("Nothing waits for an answer.")
		return
	}
	for _, approval := range pending {
		minutesLeft := time.Until(approval.ExpiresAt).Minutes()
		a.stdout.line(bold, "%s  run %s, %.0f min left", run.ShortID(approval.ID), run.ShortID(approval.RunID), minutesLeft)
		a.resultf("%s\n", describeApproval(approval))
	}
	a.hintf("Answer with `%[1]s approve ID [ANSWER]` or `%[1]s deny ID [REASON]`.", a.program)
}

// describeApproval returns the action or the question in full. It never shortens it, because nobody should approve
// a command of which they saw only a part.
func describeApproval(approval run.Approval) string {
	if action := approval.Action; action != nil {
		detail := strings.ReplaceAll(action.Detail(), "\n", "\n  ")
		return approval.AgentName + " wants to use " + action.Tool + ":\n  " + detail + "\n" + approval.Text
	}
	text := approval.AgentName + " asks: " + approval.Text
	for i, option := range approval.Options {
		text += "\n  " + strconv.Itoa(i+1) + ". " + option
	}
	return text
}

// parseDecision reads what the user typed about an approval. For a question, a number picks one of its options.
// For an action, only yes allows it, and any text but no is the reason for refusing it.
func parseDecision(approval run.Approval, typed string) run.Decision {
	if approval.Action == nil {
		if n, err := strconv.Atoi(typed); err == nil && n >= 1 && n <= len(approval.Options) {
			typed = approval.Options[n-1]
		}
		return run.Decision{Grant: typed != "", Answer: typed}
	}
	switch strings.ToLower(typed) {
	case "y", "yes":
		return run.Decision{Grant: true}
	case "n", "no":
		return run.Decision{}
	}
	return run.Decision{Answer: typed}
}

// findApproval resolves an id that names either an approval or a run. For a run it returns the run, and the one
// approval that it waits for. The approval is zero if the run waits for none.
func (a *app) findApproval(ctx context.Context, id string) (run.Approval, run.Log, error) {
	approval, err := client.Get[run.Approval](ctx, a.api, client.Route(nil, "approvals", id))
	if !client.IsMistake(err) {
		return approval, run.Log{}, err
	}
	log, err := client.Get[run.Log](ctx, a.api, runRoute(id, "result"))
	if client.IsMistake(err) {
		err = run.Invalidf("%q is neither an approval nor a run: `dispatch approvals` lists what waits", id)
	}
	if err != nil {
		return run.Approval{}, log, err
	}
	pending, err := client.Get[[]run.Approval](ctx, a.api, "approvals")
	if err != nil {
		return run.Approval{}, log, err
	}
	pending = slices.DeleteFunc(pending, func(other run.Approval) bool { return other.RunID != log.ID })
	switch len(pending) {
	case 0:
		return run.Approval{}, log, nil
	case 1:
		return pending[0], log, nil
	}
	return run.Approval{}, log, run.Invalidf("run %s waits for %d approvals: name one from `dispatch approvals`", run.ShortID(log.ID), len(pending))
}

func (a *app) postDecision(ctx context.Context, approvalID string, decision run.Decision) error {
	_, err := client.Post[run.Approval](ctx, a.api, client.Route(nil, "approvals", approvalID), decision)
	return err
}

// decide posts a decision, and confirms it with a line that starts with verb.
func (a *app) decide(ctx context.Context, approval run.Approval, decision run.Decision, verb string) error {
	if err := a.postDecision(ctx, approval.ID, decision); err != nil {
		return err
	}
	a.notef("%s: %s", verb, approval.Headline())
	return nil
}
