package control

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

func TestCompactReplacesTheConversationOnlyByASummary(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	if receipt := r.send("/compact"); receipt.Note == "" || len(receipt.Runs) > 0 {
		t.Fatalf("an empty space gave %+v", receipt)
	}
	work := r.answer(r.send("Fix it").Runs[0].ID, "Fixed.", nil)
	must(r.SetChecker(ctx, work.SpaceID, "Pal"))
	digest := func() run.Digest { return must(r.DB.Space(ctx, work.SpaceID)).Digest }

	failed := r.answer(r.send("/compact").Runs[0].ID, "Half a summ", run.Failf(run.Unknown, "It broke."))
	silent := r.finish(r.send("/compact").Runs[0].ID, nil)
	if digest() != (run.Digest{}) || silent.Occupant() == work.Occupant() || !silent.ReadOnly() {
		t.Fatalf("runs that gave no summary left %+v, and the last is %+v", digest(), silent)
	}

	again := must(r.Retry(ctx, failed, runs.RetryOptions{}, ada))
	_, err := r.Steer(ctx, again, "message", "Hurry", ada)
	r.refused(err, "only summarises")
	next := r.send("Go on")
	r.answer(again.ID, "Dev fixed it, with @Pal.", nil)
	if open := r.open(); len(next.Steered) > 0 || len(open) != 1 || digest() != (run.Digest{Turn: again.Turn, Text: "Dev fixed it, with @Pal."}) {
		t.Errorf("the digest is %+v, and the open runs are %+v", digest(), open)
	}
	if messages := must(r.DB.Conversation(ctx, work.SpaceID, 0, 99, 99)); len(messages) != 2 {
		t.Errorf("the conversation is %+v", messages)
	}
}

func TestCompactLeavesTheSpaceAndItsTriggersAlone(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	_, err := r.Send(ctx, run.Request{Prompt: "/compact"}, ada, false)
	r.refused(err, "--space")
	work := r.answer(r.send("Fix it").Runs[0].ID, "Fixed.", nil)
	must(r.Automations.PutTrigger(ctx, automation.Trigger{WorkspaceID: work.WorkspaceID, Name: "ship", On: automation.AgentRunCompleted, When: "delivered", Workflow: "Deploy", TaskQueue: "ci"}))
	deploys := func() bool {
		return slices.ContainsFunc(must(r.DB.OutboxMessages(ctx)), func(e store.OutboxMessage) bool { return e.Name == "Deploy" })
	}
	cheap := must(r.Send(ctx, run.Request{Space: "here", Prompt: "/compact", Choice: run.Choice{Model: "anthropic/cheap"}}, ada, false)).Runs[0]
	if summary := r.answer(cheap.ID, "Dev fixed it.", nil); !summary.Delivered || !summary.Compaction || summary.Model != "anthropic/cheap" || deploys() {
		t.Errorf("the run is %+v, and the trigger fired: %t", summary.Log, deploys())
	}
	if next := r.answer(r.send("Go on").Runs[0].ID, "Done.", nil); next.Model != work.Model || next.Compaction || !deploys() {
		t.Errorf("the next run is %+v, and the trigger fired: %t", next.Log, deploys())
	}
}

func TestAModeHoldsEvenIfItsMessageMakesNoRun(t *testing.T) {
	r := newTeam(t)
	must(r.Send(t.Context(), run.Request{Space: "here", Mode: run.Review, Prompt: "/todo"}, ada, true))
	if l := r.send("Look").Runs[0]; l.Mode != run.Review {
		t.Errorf("the run is in %s mode", l.Mode)
	}
}

func TestAChangeOfModeOrASummaryStartsAFreshSession(t *testing.T) {
	r := newTeam(t)
	keys := map[string]bool{}
	for _, text := range []string{"One", "Two", "/compact", "Three", "/plan Four"} {
		done := r.answer(r.send(text).Runs[0].ID, "Done.", nil)
		keys[done.SessionKey(must(r.DB.Space(t.Context(), done.SpaceID)))] = true
	}
	if len(keys) != 3 {
		t.Errorf("the sessions are %v", keys)
	}
}

func TestAGoalLetsGoOfItsSpaceBetweenSegments(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	g := r.send("/goal go on").Goal
	state := contract.GoalState{GoalID: g.ID}
	segment := func() run.Run {
		return must(r.Automations.RuleGoal(ctx, contract.GoalRuling{GoalState: state, Ruling: state.Rule(g.Limits, run.Log{}, time.Now())}))
	}
	first := segment()
	between := r.send("@Pal a word").Runs[0]
	first = r.finish(first.ID, run.Failf(run.Unknown, "It broke."))
	state.Count(first.Log)
	if second := segment(); !strings.Contains(second.WaitingFor, run.ShortID(between.ID)) || second.Hops != 0 {
		t.Errorf("the second segment is %+v", second.Log)
	}
	_, err := r.Retry(ctx, first, runs.RetryOptions{}, ada)
	r.refused(err, "goal resume")
}
