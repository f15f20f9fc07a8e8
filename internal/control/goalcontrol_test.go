package control

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func TestAGoalThatRanOutNamesItsLimitAndCanBeCancelled(t *testing.T) {
	for outcome, used := range map[string]struct {
		tally automation.Tally
		time  time.Duration
	}{
		"budgetExhausted": {tally: automation.Tally{SpentMicros: 1e6}},
		"runLimitReached": {tally: automation.Tally{Segments: 2}},
		"deadlineReached": {time: 25 * time.Hour},
		"failed":          {tally: automation.Tally{BadSegments: automation.MaxBadSegments}},
	} {
		t.Run(outcome, func(t *testing.T) {
			r, ctx := newTeam(t), t.Context()
			g := *r.send("/loop work --budget 1 --max 2 --days 1").Goal
			r.rule(g, used.tally, time.Now().Add(used.time))
			if got := must(store.Goals.Get(ctx, r.DB.Reader, g.ID)).Outcome(); got != outcome {
				t.Errorf("the goal is %s", got)
			}
			_, err := r.Automations.HaltGoal(ctx, g.ID, automation.Paused, "ada")
			r.refused(err, outcome)
			if got := must(r.Automations.HaltGoal(ctx, g.ID, automation.Cancelled, "ada")).Outcome(); got != "cancelled" {
				t.Errorf("after a cancellation the goal is %s", got)
			}
		})
	}
}

func TestDeletingAGoalsSpaceStopsTheRunsThatItPaysFor(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	g, segment := r.goal("/goal work")
	by := automations.Author{Name: "Dev", Origin: segment.Origin()}
	ticket := must(r.Automations.OpenTicket(ctx, uuid.NewString(), run.Request{}, automation.TicketChange{Title: "Help", Assignee: "Pal"}, by))
	r.finish(segment.ID, nil)
	r.check(r.DeleteSpace(ctx, g.SpaceID, false))
	if helper := r.run(ticket.RunID); helper.StoppedBy == "" {
		t.Errorf("the ticket's run is %s", helper.Outcome())
	}
}
