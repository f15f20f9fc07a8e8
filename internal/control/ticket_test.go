package control

import (
	"testing"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (r rig) ticket(change automation.TicketChange) automation.Ticket {
	change.Title = "Work"
	return must(r.Automations.OpenTicket(r.t.Context(), uuid.NewString(), run.Request{}, change, automations.AuthorOf(ada)))
}

func (r rig) change(t automation.Ticket, change automation.TicketChange) (automation.Ticket, error) {
	return r.Automations.ChangeTicket(r.t.Context(), t, change, automations.AuthorOf(ada))
}

// end marks a ticket as done, and does what its workflow would.
func (r rig) end(t automation.Ticket) {
	must(r.change(t, automation.TicketChange{Status: automation.TicketDone}))
	r.check(r.Automations.AfterTicket(r.t.Context(), t.ID))
}

func (r rig) expectTicket(t automation.Ticket, status automation.TicketStatus) {
	r.t.Helper()
	if t = must(store.Tickets.Get(r.t.Context(), r.DB.Reader, t.ID)); t.Status != status {
		r.t.Fatalf("the ticket is %+v, want %s", t, status)
	}
}

func TestAParentWithNoAssigneeEndsWithItsLastChild(t *testing.T) {
	r := newTeam(t)
	parent := r.ticket(automation.TicketChange{})
	child := r.ticket(automation.TicketChange{Parent: parent.ID})
	r.finish(must(r.Accept(t.Context(), run.Request{Prompt: "A pipeline's step", TicketID: parent.ID}, ada)).ID, nil)
	r.expectTicket(parent, automation.TicketInProgress)
	r.end(child)
	r.expectTicket(parent, automation.TicketDone)
}

func TestAParentFailsIfItsAgentCannotBeWoken(t *testing.T) {
	r := newTeam(t)
	parent := r.ticket(automation.TicketChange{Assignee: "Pal"})
	child := r.ticket(automation.TicketChange{Parent: parent.ID})
	r.finish(parent.RunID, nil)
	r.apply("agents: [{name: Dev}]")
	r.end(child)
	r.expectTicket(parent, automation.TicketFailed)
	if incidents := must(r.DB.Incidents(t.Context(), parent.WorkspaceID)); len(incidents) != 1 || incidents[0].Kind != automation.WakeFailed {
		t.Errorf("the incidents are %+v", incidents)
	}
}

func TestAParentIsNeverLeftWaitingForAChild(t *testing.T) {
	r := newTeam(t)
	parent, other, ended := r.ticket(automation.TicketChange{}), r.ticket(automation.TicketChange{}), r.ticket(automation.TicketChange{Status: automation.TicketDone})
	child := r.ticket(automation.TicketChange{Parent: parent.ID})
	must(r.change(child, automation.TicketChange{Parent: parent.ID}))
	_, err := r.change(child, automation.TicketChange{Parent: other.ID})
	r.refused(err, "which waits for it")
	_, err = r.change(ended, automation.TicketChange{Parent: parent.ID})
	r.refused(err, "has ended")
}

func TestANewAssigneeStartsAgainOnItsOwnModel(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	r.apply("agents: [{name: Dev}, {name: Pal, model: anthropic/own}]")
	place := run.Request{Choice: run.Choice{Model: "anthropic/asked"}}
	first := must(r.Automations.OpenTicket(ctx, uuid.NewString(), place, automation.TicketChange{Title: "Work", Assignee: "Dev"}, automations.AuthorOf(ada)))
	second := must(r.change(first, automation.TicketChange{Assignee: "Pal"}))
	before, after := r.finish(first.RunID, nil), r.run(second.RunID)
	if before.Model != "anthropic/asked" || before.StoppedBy != "ada" || after.Model != "anthropic/own" {
		t.Errorf("the runs are %+v and %+v", before.Log, after.Log)
	}
	r.expectTicket(first, automation.TicketInProgress)
}

func TestAnEndedTicketKeepsNoKey(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	by, ticket := automations.AuthorOf(ada), r.ticket(automation.TicketChange{})
	by.Keys = credential.FromEnv(func(name string) string { return map[string]string{"ANTHROPIC_API_KEY": "own"}[name] })
	for _, change := range []automation.TicketChange{{Body: "While it is open"}, {Status: automation.TicketCancelled}, {Body: "Afterwards"}} {
		ticket = must(r.Automations.ChangeTicket(ctx, ticket, change, by))
		if kept := must(r.DB.CallerKey(ctx, ticket.ID)) != ""; kept == ticket.Ended() {
			t.Errorf("after %+v the ticket is %s, and its key is kept: %v", change, ticket.Status, kept)
		}
	}
}

func TestAnOrchestrationsTicketsStayWithinIt(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	proposer := must(r.Accept(ctx, run.Request{Prompt: "Divide it", Mode: run.Orchestrate}, ada))
	must(r.DB.UpdateRun(ctx, proposer.ID, func(proposer *run.Run) {
		proposer.Proposal = &run.Proposal{Goal: "Ship", BudgetCents: 100, Tickets: []run.ProposedTicket{{Step: run.Step{ID: "a", Title: "Work"}}}}
	}))
	o := must(r.Automations.Orchestration(ctx, must(r.Automations.ApproveProposal(ctx, r.finish(proposer.ID, nil), ada)).ID))
	_, err := r.change(o.Tickets[0], automation.TicketChange{DependsOn: []string{r.ticket(automation.TicketChange{}).ID}})
	r.refused(err, "only on its other tickets")
	must(r.change(o.Tickets[0], automation.TicketChange{Assignee: "Pal"}))
	due := must(r.Automations.Orchestrate(ctx, o.ID)).Due
	if len(due) != 1 || due[0].Agent != "Pal" || r.run(due[0].RunID).Terms.Ceiling.BudgetID != o.ID {
		t.Errorf("an edit took the ticket out of its orchestration's budget: %+v", due)
	}
}
