package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

var (
	unlinked = []run.Source{{Location: "/home/ada/classified"}}
	theOwner = runs.Caller{Name: "ada", UserID: run.Owner}
)

// privateWork is a record of each kind on an unlinked repo. Every text in it holds the word "classified".
type privateWork struct {
	run                                           run.Run
	goal, ticket, orchestration, followUp, memory string
}

func addPrivateWork(rig *apiRig) privateWork {
	ctx := rig.t.Context()
	var work privateWork
	work.run = must(rig.runs.Accept(ctx, run.Request{Space: "classified", Prompt: "classified task", Repos: unlinked, PipelineRunID: "classified"}, theOwner))
	work.orchestration = run.DerivedID("orchestration")
	err := rig.db.Write(ctx, func(tx *store.Tx) error {
		r := work.run
		work.memory = must(recall.Remember(ctx, tx, team.Memory{WorkspaceID: r.WorkspaceID, SpaceID: r.SpaceID, Text: "classified fact"})).ID
		if err := ledger.RecordCall(ctx, tx, r.ID, run.ModelCall{ID: "call", Usage: run.Usage{CostMicros: 7}}); err != nil {
			return err
		}
		if err := tx.AddIncident(ctx, automation.Incident{ID: r.ID, WorkspaceID: r.WorkspaceID, Kind: automation.HopLimit, RunID: r.ID, Text: "classified"}, false); err != nil {
			return err
		}
		return store.Orchestrations.Put(ctx, tx, automation.Orchestration{ID: work.orchestration, WorkspaceID: r.WorkspaceID, RunID: r.ID, Goal: "classified"})
	})
	if err != nil {
		rig.t.Fatal(err)
	}
	rig.fail(work.run.ID)
	work.goal = must(rig.runs.Send(ctx, run.Request{Space: "classified", Prompt: "/goal classified"}, theOwner, false)).Goal.ID
	work.ticket = must(rig.automations.OpenTicket(ctx, run.DerivedID("ticket"), run.Request{Repos: unlinked}, automation.TicketChange{Title: "classified"}, automations.AuthorOf(theOwner))).ID
	work.followUp = answer[automation.FollowUp](rig, ownerToken, "POST /v1/follow-ups?space=classified", `{"text":"classified","in":"1d"}`).ID
	return work
}

func TestAPrivateSpaceIsHiddenUntilShared(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, rig *apiRig) {
		work := addPrivateWork(rig)
		lists := []string{
			"runs", "spaces", "goals", "tickets", "orchestrations", "follow-ups", "memory", "memory?query=fact", "agents", "incidents",
			"feed?follow=false", "costs?by=space", "costs?by=pipeline",
		}
		shows := func(token, list string) bool {
			return strings.Contains(rig.expect(http.StatusOK, token, "GET /v1/"+list, ""), "classified")
		}
		for _, list := range lists {
			if !shows(ownerToken, list) {
				t.Errorf("%s hides the work from its maker", list)
			}
			if shows(rig.bob, list) {
				t.Errorf("%s shows the work to a member", list)
			}
		}
		if costs := answer[[]run.Cost](rig, rig.bob, "GET /v1/costs?by=space", ""); len(costs) != 1 || costs[0].CostMicros != 7 {
			t.Errorf("a member's costs do not add up: %+v", costs)
		}
		if got := rig.expect(http.StatusOK, rig.bob, "POST /v1/retries", `{"dryRun":true}`); strings.Contains(got, work.run.ID) {
			t.Errorf("a member's bulk retry finds the run: %s", got)
		}

		ids := strings.NewReplacer(
			"{run}", work.run.ID, "{port}", "3000", "{bisection}", "none", "{space}", work.run.SpaceID, "goals/{id}", "goals/"+work.goal, "tickets/{id}", "tickets/"+work.ticket,
			"orchestrations/{id}", "orchestrations/"+work.orchestration, "follow-ups/{id}", "follow-ups/"+work.followUp, "memory/{id}", "memory/"+work.memory,
		)
		_, memberRoutes := Routes()
		for _, route := range memberRoutes {
			if line := ids.Replace(route); line != route {
				rig.expect(http.StatusNotFound, rig.bob, line, "")
			}
		}
		rig.expect(http.StatusNotFound, rig.bob, "GET /v1/runs?space=classified", "")
		rig.expect(http.StatusNotFound, rig.bob, "POST /v1/follow-ups?space=classified", `{"text":"hi","in":"1d"}`)
		rig.expect(http.StatusNotFound, rig.bob, "POST /v1/links", `{"run":"`+work.run.ID+`"}`)
		rig.expect(http.StatusNotFound, rig.bob, "POST /v1/messages", `{"request":{"prompt":"hi","space":"`+work.run.SpaceID+`"}}`)
		rig.expect(http.StatusBadRequest, rig.bob, "POST /v1/messages", `{"request":{"prompt":"/todo","space":"Classified"}}`)
		rig.expect(http.StatusBadRequest, rig.bob, "POST /v1/spaces", `{"space":"ticket-`+run.ShortID(work.ticket)+`"}`)
		rig.expect(http.StatusBadRequest, rig.bob, "POST /v1/runs", `{"request":{"prompt":"hi","ticketId":"`+work.ticket+`"}}`)
		rig.expect(http.StatusBadRequest, rig.bob, "POST /v1/tickets", `{"title":"mine","dependsOn":["`+work.ticket+`"]}`)
		rig.expect(http.StatusBadRequest, rig.bob, "POST /v1/tickets", `{"title":"mine","parent":"`+work.ticket+`"}`)

		rig.expect(http.StatusOK, ownerToken, "POST /v1/spaces/classified/share", "")
		rig.expect(http.StatusOK, ownerToken, "POST /v1/spaces/ticket-"+run.ShortID(work.ticket)+"/share", "")
		for _, list := range lists {
			if !shows(rig.bob, list) {
				t.Errorf("%s hides shared work from a member", list)
			}
		}
		rig.expect(http.StatusOK, rig.bob, "POST /v1/messages", `{"request":{"prompt":"hi","space":"classified"}}`)
		rig.expect(http.StatusForbidden, rig.bob, "DELETE /v1/spaces/classified?force=true", "")
	})
}

func TestAMemberIsTheMakerOfTheirSpaces(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	bob := must(rig.db.Member(t.Context(), "bob"))
	rig.expect(http.StatusOK, rig.bob, "POST /v1/spaces", `{"space":"empty"}`)
	rig.expect(http.StatusOK, rig.bob, "POST /v1/runs", `{"request":{"prompt":"hi","space":"used"}}`)
	rig.expect(http.StatusOK, rig.bob, "POST /v1/tickets", `{"title":"mine"}`)
	must(rig.runs.Accept(t.Context(), run.Request{Prompt: "hi", Repos: unlinked, ActingUserID: "bob"}, theOwner))
	spaces := answer[[]run.Space](rig, rig.bob, "GET /v1/spaces", "")
	if len(spaces) != 4 {
		t.Fatalf("the member sees %+v", spaces)
	}
	for _, space := range spaces {
		if space.MakerID != bob.ID || space.Private != (len(space.Repos) > 0) {
			t.Errorf("the member made %+v", space)
		}
	}
}

func TestPrivateWorkDoesNotFlowIntoASharedSpace(t *testing.T) {
	rig, ctx := newAPIRig(t, openSQLite(t)), t.Context()
	work := addPrivateWork(rig)
	shared := answer[automation.Ticket](rig, ownerToken, "POST /v1/tickets", `{"title":"for all"}`)
	rig.expect(http.StatusBadRequest, ownerToken, "POST /v1/tickets/"+shared.ID, `{"dependsOn":["`+work.ticket+`"]}`)
	rig.expect(http.StatusBadRequest, ownerToken, "POST /v1/tickets/"+work.ticket, `{"parent":"`+shared.ID+`"}`)
	rig.expect(http.StatusBadRequest, ownerToken, "POST /v1/runs", `{"request":{"prompt":"hi","space":"classified","ticketId":"`+shared.ID+`"}}`)
	rig.expect(http.StatusOK, ownerToken, "POST /v1/tickets/"+work.ticket, `{"dependsOn":["`+shared.ID+`"]}`)

	// An agent sees what all readers of its own space may, even if it acts for the owner.
	for spaceID, want := range map[string]int{shared.SpaceID: 1, work.run.SpaceID: 2} {
		tickets := must(store.Tickets.ListVisible(ctx, must(rig.db.ViewFrom(ctx, spaceID)), shared.WorkspaceID))
		if len(tickets) != want {
			t.Errorf("an agent sees %d tickets, want %d", len(tickets), want)
		}
	}

	// An agent's ticket is as private as its space, whatever its repos.
	agent := automations.Author{Name: "Dev", Origin: work.run.Origin(), SpaceID: work.run.SpaceID}
	derived := must(rig.automations.OpenTicket(ctx, run.DerivedID("derived"), run.Request{}, automation.TicketChange{Title: "classified"}, agent))
	rig.expect(http.StatusNotFound, rig.bob, "GET /v1/tickets/"+derived.ID, "")

	// A trigger answers a private event in a private space, whether its own space is shared or new.
	rig.expect(http.StatusOK, ownerToken, "POST /v1/spaces", `{"space":"triage"}`)
	for name, want := range map[string]string{"triage": "triage-private", "fresh": "fresh"} {
		rig.expect(http.StatusOK, ownerToken, "POST /v1/triggers", asJSON(automation.Trigger{Name: name, On: automation.GoalEnded, Prompt: "Look.", Space: name}))
		firing := contract.Firing{TriggerID: automations.TriggerID(shared.WorkspaceID, name), Event: automation.EventOfRun(work.run.Log, automation.GoalEnded, "classified")}
		if err := rig.automations.FireTrigger(ctx, firing); err != nil {
			t.Fatal(err)
		}
		if runs := answer[[]run.Log](rig, ownerToken, "GET /v1/runs?space="+want, ""); len(runs) != 1 {
			t.Errorf("the space %s has the runs %+v", want, runs)
		}
	}
	if runs := answer[[]run.Log](rig, rig.bob, "GET /v1/runs", ""); len(runs) != 0 {
		t.Errorf("a member sees %+v", runs)
	}
}
