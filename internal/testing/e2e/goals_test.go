package e2e

import (
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

const goalScenes = `
  - when: CASE-achieve
    steps: [&complete {calls: [{name: complete_goal, arguments: {summary: It passes.}}]}, {shell: touch ok}, *complete]
  - {when: CASE-relapse, steps: [{shell: touch ok}, *complete, {shell: rm ok}]}
  - {when: CASE-pass, steps: [{shell: echo pass >> passes}, {text: The title is next.}]}
  - {when: CASE-fifty, steps: [{text: That was dear., usage: {output: 50}}]}
`

// expectGoal waits until a goal is no longer active, and checks how it stands.
func (d desk) expectGoal(id string, status automation.Status, segments int, reason string) (g automation.Goal) {
	d.t.Helper()
	d.eventually("the goal to end", func() bool { g = read[automation.Goal](d, "goals", id); return g.Status != automation.Active })
	if g.Status != status || (segments > 0 && g.Segments != segments) || !strings.Contains(g.Reason, reason) {
		d.t.Fatalf("the goal is %+v, want %s after %d segments with %q", g, status, segments, reason)
	}
	return g
}

func (d desk) newestGoal() string { return read[[]automation.Goal](d, "goals")[0].ID }

// neverStops has every call cost 50 cents, so that ten make a segment.
func neverStops(d desk, adapter string) {
	id := d.submit("/goal CASE-spend --budget 6", "--adapter", adapter, "--model", dear)
	g := d.expectGoal(id, automation.BudgetExhausted, 2, "$6.00")
	first := d.woken(run.WakeUserMessage)[0]
	events := d.expect(first, run.Errored, run.Failed, run.BudgetExceeded)
	if first.CostMicros != 5e6 || g.SpentMicros != 6e6 || len(withCode(events, run.CodeWrapUp)) != 1 {
		d.t.Errorf("the first segment cost %d and the goal %d, with the steers %v", first.CostMicros, g.SpentMicros, withCode(events, run.CodeWrapUp))
	}
	steered := slices.IndexFunc(events, func(e run.Event) bool { return e.Code == run.CodeWrapUp })
	if calls := countEvents(events[:max(steered, 0)], func(e run.Event) bool { return e.Type == run.EventUsage }); calls < 8 {
		d.t.Errorf("the agent was told to wrap up after %d calls", calls)
	}
	d.mentions("the conversation", string(d.lastExchange(g.RunID).Body), "This is segment 2, and $5.00 of $6.00 is spent")
	d.refuses("higher --budget", "goal", "resume", id)
	d.prints(0, []string{"goal", "resume", id, "--budget", "6.20"}, "$6.00 of $6.20")
	if g = d.expectGoal(id, automation.BudgetExhausted, 3, "$6.20"); g.SpentMicros != 6.5e6 {
		d.t.Errorf("the goal passed its budget by more than one call: %d", g.SpentMicros)
	}
}

func goalCheck(d desk) {
	d.prints(0, []string{"run", `/goal CASE-achieve --check "cat ok"`}, "completed", "It passes.")
	g := d.expectGoal(d.newestGoal(), automation.Completed, 1, "It passes.")
	d.mentions("the tool results", d.results(g.RunID), "the goal is not complete", "No such file", "The goal is complete")
	d.prints(0, []string{"goal", "show", g.ID}, "cat ok")
	d.refuses("start a new one", "goal", "resume", g.ID)
	d.replayWorkflow("goal-completed", g.WorkflowID())

	d.expectGoal(d.submit("/goal CASE-relapse --max 1 --check cat ok"), automation.BudgetExhausted, 1, "--max of 1")
}

func goalLimits(d desk) {
	d.prints(3, []string{"run", "/loop CASE-pass --max 2"}, "runLimitReached", "goal resume", "--max RUNS")
	g := d.expectGoal(d.newestGoal(), automation.BudgetExhausted, 2, "--max of 2")
	d.mentions("the second prompt", d.dispatch("prompt", g.RunID), "in passes", "This is segment 2")
	d.mentions("the continuation summary", d.log(g.RunID).ContinuationSummary, "The title is next.")
	if passes := d.fetched(g.RunID, "passes"); passes != "pass\npass" {
		d.t.Errorf("two passes wrote %q", passes)
	}
	d.expectGoal(d.submit("/goal CASE-pass --days 0.00001"), automation.BudgetExhausted, 0, "days are over")
	d.prints(1, []string{"run", "/goal CASE-reject"}, "3 segments in a row")
	d.replayWorkflow("goal-failed", d.expectGoal(d.newestGoal(), automation.Failed, 3, "").WorkflowID())
	d.prints(0, []string{"goal", "ls"}, "failed", "runLimitReached", "deadlineReached")
	d.refuses("--max cannot be", "run", "/goal go --max many")
}

func goalControl(d desk) {
	id := d.submit("/goal CASE-hang")
	segment := func(n int) (g automation.Goal) {
		d.eventually("the segment", func() bool { g = read[automation.Goal](d, "goals", id); return g.Segments == n })
		d.untilEvent(g.RunID, run.EventText, "I")
		return g
	}
	d.dispatch("stop", segment(1).RunID)
	d.replayWorkflow("goal-stopped", d.expectGoal(id, automation.Paused, 1, "Stopped by ada").WorkflowID())
	d.dispatch("goal", "resume", id)
	segment(2)
	d.refuses("is still running", "goal", "resume", id)
	d.prints(0, []string{"goal", "pause", id}, "paused")
	d.dispatch("goal", "resume", id)
	d.cancelWorkflow(segment(3).WorkflowID())
	d.replayWorkflow("goal-cancelled-in-temporal", d.expectGoal(id, automation.Paused, 3, "Temporal").WorkflowID())
	bob, bobID := d.member()
	bob.dispatch("goal", "resume", id)
	last := segment(4).RunID
	d.prints(0, []string{"goal", "cancel", id}, "cancelled")
	d.expectGoal(id, automation.Cancelled, 4, "cancelled by ada")
	if l := d.wait(last); l.StoppedBy != "ada" || l.ActingUserID != bobID {
		d.t.Errorf("the last segment acted for %s, and was stopped by %q", l.ActingUserID, l.StoppedBy)
	}
	d.refuses("has ended", "goal", "pause", id)
}

func monthlyBudget(d desk) {
	apply := func(policy string) {
		team := "{name: monthly, budgets: [{name: tight, " + policy + "}], agents: [{name: Dev, budget: Tight, monthlyBudget: 99, model: " + dear + "}]}"
		d.dispatch("apply", "-f", d.write("monthly.yaml", team))
	}
	apply("monthly: 1, softPercent: 50")
	for range 3 { // a paused agent still takes work
		d.delivered(d.run("CASE-fifty", "--space", "dear"))
	}
	crossed := only(d.feed(0), func(n automation.DomainEvent) bool { return n.Type == automation.BudgetThresholdCrossed })
	if len(crossed) != 2 {
		d.t.Errorf("the feed has %+v", crossed)
	}
	d.prints(0, []string{"incidents"}, "budgetSoft", "$0.50 of $1.00", "budgetHard", "$1.00 of $1.00")
	d.prints(0, []string{"agents"}, "paused", "$1.50 of $1.00")
	for by, group := range map[string]string{"agent": "Dev", "space": "dear", "model": "opus", "pipeline": "(none)", "day": "20"} {
		d.prints(0, []string{"costs", "--by", by}, group, "$1.50")
	}
	d.prints(0, []string{"costs", "--since", "7d"}, "$1.50")
	d.refuses("cannot be grouped", "costs", "--by", "colour")
	apply("monthly: 1, enforce: true")
	d.prints(1, []string{"run", "CASE-fifty"}, "the budget tight is enforced", "Raise the budget")
	apply("monthly: 5, enforce: true")
	d.delivered(d.run("CASE-fifty"))
	if agents := d.dispatch("agents"); strings.Contains(agents, "paused") {
		d.t.Errorf("under a higher budget: %s", agents)
	}
}
