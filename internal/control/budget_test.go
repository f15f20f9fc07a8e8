package control

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// spender is a goal's agents, who call, spawn and crash at random.
type spender struct {
	rig
	random *rand.Rand
	flying []flight
	// spent is the cost of all the calls that were let through, and landed that of those which have ended.
	spent, landed int64
}

type flight struct {
	caller run.Run
	id     string
	micros int64
}

func (s *spender) land(ended func(flight) bool) {
	s.flying = slices.DeleteFunc(s.flying, func(f flight) bool {
		if !ended(f) {
			return false
		}
		s.book(f.caller, f.id, f.micros, true)
		s.landed += f.micros
		return true
	})
}

// call asks to call the model. It fails the test if that is granted when the calls that have ended already add up to limit.
func (s *spender) call(caller run.Run, limit int64) (admitted bool) {
	_, err := ledger.New(s.t.Context(), s.DB, caller).Admit(s.t.Context(), caller.LimitIDs(), true)
	if failure, refused := errors.AsType[*run.Failure](err); refused && failure.Family == run.BudgetExceeded && s.spent >= limit {
		return false
	}
	if err != nil || s.landed >= limit {
		s.t.Fatalf("with %d spent of %d, and %d more in flight, a call got %v", s.landed, limit, s.spent-s.landed, err)
	}
	f := flight{caller, uuid.NewString(), 1 + s.random.Int64N(1+s.random.Int64N(4e6))}
	s.book(caller, f.id, s.random.Int64N(f.micros), false)
	s.flying, s.spent = append(s.flying, f), s.spent+f.micros
	return true
}

// work plays an attempt and its subagents, and then its recoveries.
func (s *spender) work(top run.Run, limit int64) run.Run {
	family := []run.Run{top}
	for admitted := true; admitted && s.random.IntN(12) > 0; {
		switch actor := family[s.random.IntN(len(family))]; s.random.IntN(5) {
		case 0:
			if actor.Has(run.ToolTask) {
				family = append(family, must(s.Spawn(s.t.Context(), actor, uuid.NewString(), "Help", false)))
			}
		case 1:
			s.land(func(flight) bool { return s.random.IntN(2) == 0 })
		default:
			admitted = s.call(actor, limit)
		}
	}
	s.land(func(flight) bool { return true })
	for _, subagent := range slices.Backward(family[1:]) {
		if next := s.finish(subagent.ID, s.failure()); !next.Closed() {
			s.work(next, limit)
		}
	}
	last := s.finish(top.ID, s.failure())
	if !last.Closed() {
		return s.work(last, limit)
	}
	return last
}

func (s *spender) failure() *run.Failure {
	families := []run.Family{run.ProcessLost, run.TransientUpstream, run.Unknown, run.SilentRun}
	if i := s.random.IntN(10); i < len(families) {
		return run.Failf(families[i], "It broke.")
	}
	return nil
}

func TestAGoalPassesItsBudgetOnlyByTheCallsInFlight(t *testing.T) {
	db := newRig(t, sqlite(t))
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, ctx := &spender{rig: rig{db.Service, db.Automations, t}, random: rand.New(rand.NewPCG(seed, 0))}, t.Context()
			g := must(s.Send(ctx, run.Request{Prompt: fmt.Sprint("/goal spend --budget ", 1+s.random.IntN(20))}, runs.Caller{Name: "ada"}, false)).Goal
			state, budget, billed := contract.GoalState{GoalID: g.ID}, g.BudgetCents*run.MicrosPerCent, int64(0)
			for last := (run.Log{}); ; state.Count(last) {
				if state.SpentMicros = must(s.Automations.ReadGoal(ctx, state)).SpentMicros; state.SpentMicros != s.spent || billed != s.spent {
					t.Fatalf("the calls cost %d, the goal counts %d and its runs %d", s.spent, state.SpentMicros, billed)
				}
				ruling := contract.GoalRuling{GoalState: state, Ruling: state.Rule(g.Limits, last, time.Now())}
				segment := must(s.Automations.RuleGoal(ctx, ruling))
				if again := must(s.Automations.RuleGoal(ctx, ruling)); again.ID != segment.ID {
					t.Fatal("one ruling made two segments")
				}
				if segment.ID == "" {
					break
				}
				last = s.work(segment, min(budget, s.spent+automation.SegmentCents*run.MicrosPerCent)).Log
				billed += last.ChainCostMicros
			}
			if end := must(store.Goals.Get(ctx, s.DB.Reader, g.ID)); end.Status != automation.Failed && (end.Status != automation.BudgetExhausted || s.spent < budget) {
				t.Errorf("with %d spent, the goal is %+v", s.spent, end.Goal)
			}
		})
	}
}

func TestWhatASegmentWakesSpendsTheGoalsBudget(t *testing.T) {
	r, ctx := newRig(t, sqlite(t)), t.Context()
	g := must(r.Send(ctx, run.Request{Prompt: "/goal spend --budget 8"}, runs.Caller{Name: "ada"}, false)).Goal
	segment := must(r.Automations.RuleGoal(ctx, contract.GoalRuling{GoalState: contract.GoalState{GoalID: g.ID}, Ruling: g.Rule(g.Limits, run.Log{}, time.Now())}))
	ticket := must(r.Automations.OpenTicket(ctx, uuid.NewString(), run.Request{}, automation.TicketChange{Title: "Help", Assignee: "Dev"}, automations.Author{Name: "Dev", Origin: segment.Origin()}))
	helper := must(r.DB.Run(ctx, ticket.RunID))
	r.book(segment, "all of the segment's share", 5e6, true)
	if err := r.admit(ledger.New(ctx, r.DB, helper), helper.ID); err != nil {
		t.Errorf("with $3 of the goal left: %v", err)
	}
	r.book(helper, "the rest", 3e6, true)
	if r.admit(ledger.New(ctx, r.DB, helper), helper.ID) == nil {
		t.Error("a ticket got round the goal's budget")
	}
}

func TestMonthlyBudgetsAndCosts(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *store.Store{
		"sqlite": sqlite,
		"postgres": func(t *testing.T) *store.Store {
			return must(store.OpenPostgres(t.Context(), testenv.Postgres(t).NewDatabase(t)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, ctx := newRig(t, open(t)), t.Context()
			r.apply("agents: [{name: Dev, monthlyBudget: 1}]")
			var top run.Run
			// Each run spends 10 cents, and its subagent 10 more.
			for i, incidents := range []int{0, 0, 0, 1, 2, 2} {
				top = must(r.Accept(ctx, run.Request{Prompt: "Spend", Space: fmt.Sprint("s", i%2), PipelineRunID: "nightly"}, runs.Caller{Name: "ada"}))
				for _, caller := range []run.Run{must(r.Spawn(ctx, top, "key", "Help", false)), top} {
					r.book(caller, "call", 1e5, true)
					top = r.finish(caller.ID, nil)
				}
				if got := must(r.DB.Incidents(ctx, top.WorkspaceID)); len(got) != incidents || top.PipelineCostMicros != int64(i+1)*2e5 {
					t.Fatalf("after %d runs the pipeline has spent %d, with the incidents %+v", i+1, top.PipelineCostMicros, got)
				}
			}
			nextMonth := time.Date(top.EndedAt.Year(), top.EndedAt.Month()+1, 1, 0, 0, 0, 0, time.UTC)
			for at, want := range map[time.Time]automation.Status{nextMonth.Add(-time.Second): automation.Paused, nextMonth: automation.Active} {
				if got := must(r.DB.Standing(ctx, must(r.DB.Workspace(ctx, top.WorkspaceID)), must(r.DB.Agent(ctx, top.WorkspaceID, top.AgentID)), at)); got.Lifecycle != want {
					t.Errorf("at %s the agent is %+v", at, got)
				}
			}
			all := func(group string) []run.Cost {
				return []run.Cost{{Group: group, Calls: 12, OutputTokens: 12, CostMicros: 12e5}}
			}
			for by, want := range map[string][]run.Cost{
				"agent": all("Dev"), "model": all(string(top.Model)), "pipeline": all("nightly"), "day": all(top.EndedAt.Format(time.DateOnly)),
				"space": {{Group: "s0", Calls: 6, OutputTokens: 6, CostMicros: 6e5}, {Group: "s1", Calls: 6, OutputTokens: 6, CostMicros: 6e5}},
			} {
				if got := must(r.DB.Costs(ctx, top.WorkspaceID, run.Owner, by, top.CreatedAt)); !slices.Equal(got, want) {
					t.Errorf("by %s: got %+v, want %+v", by, got, want)
				}
			}
		})
	}
}
