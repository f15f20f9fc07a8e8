package control

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ask starts a run in the space "here", with a budget unless that is zero.
func (r rig) ask(text string, budgetCents int64) run.Run {
	return must(r.Accept(r.t.Context(), run.Request{Space: "here", Prompt: text, BudgetCents: budgetCents}, ada))
}

func (r rig) steer(target run.Run, text string) run.Run {
	return must(r.Steer(r.t.Context(), target, uuid.NewString(), text, ada))
}

// rule plays a goal's workflow for one ruling, and returns the segment if there is one.
func (r rig) rule(g automation.Goal, tally automation.Tally, now time.Time) run.Run {
	state := contract.GoalState{GoalID: g.ID, Tally: tally}
	return must(r.Automations.RuleGoal(r.t.Context(), contract.GoalRuling{GoalState: state, Ruling: tally.Rule(g.Limits, run.Log{}, now)}))
}

func (r rig) goal(text string) (g automation.Goal, segment run.Run) {
	g = *r.send(text).Goal
	return g, r.rule(g, automation.Tally{}, time.Now())
}

// expectTold checks that a run which resumes the session of an earlier one is told the late message.
func (r rig) expectTold(earlier, next run.Run) {
	r.t.Helper()
	const text = "Mind the gap"
	unseen := must(r.DB.Conversation(r.t.Context(), next.SpaceID, earlier.Turn, next.Turn, 100))
	if !slices.ContainsFunc(unseen, func(m run.Message) bool { return m.Text == text }) {
		r.t.Errorf("the next run is told %+v, without %q", unseen, text)
	}
}

func (r rig) expectIdle() {
	r.t.Helper()
	for _, open := range r.open() {
		r.t.Errorf("a run was started: %s", open.Task)
	}
}

func TestALateSteerStartsNothingAfterAStopOrWithoutMoney(t *testing.T) {
	for name, halt := range map[string]func(rig, run.Run){
		"a stop":         func(r rig, live run.Run) { must(r.Stop(r.t.Context(), live, "ada")) },
		"a spent budget": func(r rig, live run.Run) { r.book(live, "call", 5e6, true) },
	} {
		for _, order := range []string{"steer halt end", "halt steer end", "halt end steer"} {
			t.Run(name+": "+order, func(t *testing.T) {
				r := newTeam(t)
				live := r.ask("Work", 500)
				steps := map[string]func(){
					"steer": func() { r.steer(live, "Mind the gap") },
					"halt":  func() { halt(r, live) },
					"end":   func() { r.finish(live.ID, nil) },
				}
				for name := range strings.FieldsSeq(order) {
					steps[name]()
				}
				r.expectIdle()
				if held := r.run(live.ID).HeldMessages; held != 1 {
					t.Errorf("the log counts %d held messages", held)
				}
				r.expectTold(live, r.ask("Go on", 0))
			})
		}
	}
}

func TestAHeldSteerReachesARunThatWasAlreadyQueued(t *testing.T) {
	r := newTeam(t)
	live, queued := r.ask("Work", 0), r.ask("Then this", 0)
	r.steer(live, "Mind the gap")
	must(r.Stop(t.Context(), live, "ada"))
	r.finish(live.ID, nil)
	r.expectTold(live, queued)
}

func TestASteerOutlivesAStopOfTheRunThatItStarted(t *testing.T) {
	r := newTeam(t)
	live := r.ask("Work", 0)
	r.steer(live, "Mind the gap")
	r.finish(live.ID, nil)
	next := must(r.Stop(t.Context(), r.run(r.run(live.ID).FollowedBy), "ada"))
	r.finish(next.ID, nil)
	r.expectTold(live, r.ask("Go on", 0))
}

func TestAStopAfterTheAgentFinishedStillStartsNothing(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	g, segment := r.goal("/goal work")
	must(r.SetChecker(ctx, segment.SpaceID, "Pal"))
	r.steer(segment, "Mind the gap")
	must(r.DB.UpdateRun(ctx, segment.ID, func(segment *run.Run) { segment.Ending = &run.Ending{Spoke: true} }))
	must(r.Stop(ctx, segment, "ada"))
	if ended := r.answer(segment.ID, "Over to @Pal", nil); !ended.Delivered {
		t.Errorf("the run is %s", ended.Outcome())
	}
	r.expectIdle()
	if status := must(store.Goals.Get(ctx, r.DB.Reader, g.ID)).Status; status != automation.Paused {
		t.Errorf("the goal is %s", status)
	}
}

func TestALateSteerSpendsWhatIsLeft(t *testing.T) {
	for name, begin := range map[string]func(rig) run.Run{
		"of a run's budget":  func(r rig) run.Run { return r.ask("Work", 800) },
		"of a goal's budget": func(r rig) run.Run { _, segment := r.goal("/goal work --budget 8"); return segment },
	} {
		t.Run(name, func(t *testing.T) {
			r, ctx := newTeam(t), t.Context()
			first := begin(r)
			r.book(first, "call", 3e6, true)
			r.steer(first, "Queued too late")
			r.finish(first.ID, nil)
			second := r.run(r.run(first.ID).FollowedBy)
			r.book(second, "call", 3e6, true)
			r.finish(second.ID, nil)
			third := r.steer(first, "Sent after the end")
			r.check(r.admit(ledger.New(ctx, r.DB, third), third.ID))
			r.book(third, "call", 2e6, true)
			if r.admit(ledger.New(ctx, r.DB, third), third.ID) == nil {
				t.Error("the runs may spend more than the $8 that was given")
			}
			r.finish(third.ID, nil)
			r.steer(first, "With nothing left")
			r.expectIdle()
		})
	}
}

func TestCancellingAGoalEndsAllItsSpending(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	g, segment := r.goal("/goal work")
	by := automations.Author{Name: "Dev", Origin: segment.Origin()}
	ticket := must(r.Automations.OpenTicket(ctx, uuid.NewString(), run.Request{}, automation.TicketChange{Title: "Help", Assignee: "Pal"}, by))
	followUp := must(r.Automations.FollowUp(ctx, automation.FollowUp{ID: uuid.NewString(), SpaceID: g.SpaceID, Schedule: automation.Schedule{Text: "Look again", In: "1h"}}, by))
	r.steer(segment, "Mind the gap")

	must(r.Automations.HaltGoal(ctx, g.ID, automation.Cancelled, "ada"))
	for _, id := range []string{segment.ID, ticket.RunID} {
		if ended := r.finish(id, nil); ended.StoppedBy != "ada" {
			t.Errorf("%q is %s", ended.Task, ended.Outcome())
		}
	}
	must(r.Automations.FireFollowUp(ctx, contract.Due{ID: followUp.ID}))
	r.expectIdle()
	r.expectTold(segment, r.ask("Go on", 0))
}

func TestAMessageWithABudgetIsNoSteer(t *testing.T) {
	r := newTeam(t)
	r.ask("Work without a limit", 0)
	receipt := must(r.Send(t.Context(), run.Request{Space: "here", Prompt: "Then this", BudgetCents: 100}, ada, true))
	if len(receipt.Runs) != 1 {
		t.Errorf("the message went to a run that ignores its budget: %+v", receipt)
	}
}
