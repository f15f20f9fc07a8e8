package control

import (
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

func (r rig) followUp(spaceID, text string, by automations.Author) (automation.FollowUp, error) {
	return r.Automations.FollowUp(r.t.Context(), automation.FollowUp{ID: uuid.NewString(), SpaceID: spaceID, Schedule: automation.Schedule{Text: text, Every: "1h"}}, by)
}

func (r rig) fireNow(f automation.FollowUp) contract.Due {
	return must(r.Automations.FireFollowUp(r.t.Context(), contract.Due{ID: f.ID, Fired: f.Fired, At: f.NextAt}))
}

func TestWhatIsSentLaterMayCallAnAgentAndASkill(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	space := must(r.OpenSpace(ctx, run.Request{}))
	for text, why := range map[string]string{"/goal on": "cannot be sent later", "/skill:nope": "unknown skill", "@Dev @Pal go": "wakes one agent"} {
		_, err := r.followUp(space.ID, text, automations.AuthorOf(ada))
		r.refused(err, why)
	}
	trigger := automation.Trigger{WorkspaceID: space.WorkspaceID, Name: "after", On: automation.GoalEnded, Agent: "Pal", Prompt: "/todo"}
	_, err := r.Automations.PutTrigger(ctx, trigger)
	r.refused(err, "cannot be sent later")

	trigger.Prompt = "/tidy the cart"
	must(r.Automations.PutTrigger(ctx, trigger))
	r.check(r.Automations.FireTrigger(ctx, contract.Firing{TriggerID: automations.TriggerID(space.WorkspaceID, "after"), Event: automation.DomainEvent{Seq: 1}}))
	r.fireNow(must(r.followUp(space.ID, "@Pal /tidy the cart", automations.AuthorOf(ada))))
	if len(r.open()) != 2 {
		t.Fatalf("the runs are %+v", r.open())
	}
	for _, woken := range r.open() {
		if task := must(r.DB.Message(ctx, woken.MessageID)).Spoken(); woken.AgentName != "Pal" || !strings.Contains(task, "Sort the imports.\n</skill>\n\nthe cart") {
			t.Errorf("%s was told %q", woken.AgentName, task)
		}
	}
}

func TestAFollowUpFiresOnceForEachTimeAndLeavesTheSpaceAsItIs(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	const chosen, earlier = "anthropic/chosen", "anthropic/earlier"
	space := must(r.OpenSpace(ctx, run.Request{Choice: run.Choice{Model: chosen}}))
	f := automation.FollowUp{ID: uuid.NewString(), SpaceID: space.ID, Choice: run.Choice{Model: earlier}, Schedule: automation.Schedule{Text: "Look", Every: "1h"}}
	f = must(r.Automations.FollowUp(ctx, f, automations.AuthorOf(ada)))
	next, again := r.fireNow(f), r.fireNow(f)
	skipped := must(r.Automations.FireFollowUp(ctx, next)) // since the first run is still open
	if open := r.open(); !next.At.Equal(again.At) || skipped.At.Sub(f.NextAt) != 2*time.Hour || len(open) != 1 || open[0].Model != earlier {
		t.Errorf("the times are %v, %v and %v, and the runs %+v", next, again, skipped, open)
	}
	if model := must(r.DB.Space(ctx, space.ID)).Choice.Model; model != chosen {
		t.Errorf("the space now runs on %s", model)
	}
}

func TestDeletingASpaceEndsItsFollowUpsAndGoals(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	caller := ada
	caller.Keys = credential.FromEnv(func(name string) string { return map[string]string{"ANTHROPIC_API_KEY": "own"}[name] })
	g := must(r.Send(ctx, run.Request{Prompt: "/goal go on"}, caller, false)).Goal
	must(r.Automations.HaltGoal(ctx, g.ID, automation.Paused, "ada"))
	f := must(r.followUp(g.SpaceID, "Look", automations.AuthorOf(caller)))
	r.check(r.DeleteSpace(ctx, g.SpaceID, false))
	left, goal := must(store.FollowUps.List(ctx, r.DB.Reader, g.WorkspaceID)), must(store.Goals.Get(ctx, r.DB.Reader, g.ID))
	if keys := must(r.DB.CallerKey(ctx, g.ID)) + must(r.DB.CallerKey(ctx, f.ID)); len(left) > 0 || goal.Status != automation.Cancelled || keys != "" {
		t.Errorf("%+v is left, the goal is %s, and %d bytes of keys are kept", left, goal.Status, len(keys))
	}
}

func TestOnlyTheWorkflowThatAGoalStillHasCanAbandonIt(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	g := r.send("/goal go on").Goal
	active := func() int { return len(must(store.Goals.Active(ctx, r.DB.Reader))) }
	if r.check(r.Automations.AbandonGoal(ctx, g.ID, g.Epoch, "Temporal")); active() != 0 {
		t.Fatal("the goal is still active")
	}
	must(r.Automations.ResumeGoal(ctx, g.ID, directive.GoalSpec{}, ada))
	if r.check(r.Automations.AbandonGoal(ctx, g.ID, g.Epoch, "Temporal")); active() != 1 {
		t.Fatal("the end of its earlier workflow paused the goal again")
	}
}
