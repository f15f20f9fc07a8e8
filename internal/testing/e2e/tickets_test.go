package e2e

import (
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// diamondScenes propose four tickets: b and c after a, and d after both. b has a child.
const diamondScenes = `
  - when: CASE-diamond
    steps:
      - calls:
          - name: propose_orchestration
            arguments:
              goal: Ship it
              budgetCents: 500
              roles: [{name: Dev}, {name: tester}]
              tickets:
                - {id: a, title: First, detail: CASE-write, role: Dev}
                - {id: b, title: Second, detail: CASE-parent, role: Dev, dependsOn: [a]}
                - {id: c, title: Third, detail: CASE-write, role: tester, dependsOn: [a]}
                - {id: d, title: Last, detail: CASE-write, role: Dev, dependsOn: [b, c]}
  - {when: CASE-write, steps: [{shell: "mkdir -p done; echo once >> done/$DISPATCH_TICKET_ID"}]}
  - when: CASE-parent
    steps: [` + showWake + `, {calls: [{name: create_ticket, arguments: {title: The child, body: CASE-write, assignee: Pal}}]}]
  - {when: Decide what that means, steps: [{shell: "env | grep ^DISPATCH_; ls done"}]}
  - {when: This event set it off, steps: [` + showWake + `]}
`

const ticketScenes = `
  - {when: CASE-left, steps: [{shell: echo left > README.md; echo 1 > left}]}
  - {when: CASE-right, steps: [{shell: echo right > README.md}]}
  - {when: CASE-join, steps: [{shell: cat README.md; ls}]}
  - when: CASE-list
    steps: [{calls: [{name: get_tickets}, {name: create_ticket, arguments: {title: Free}}]}]
  - when: CASE-failing
    steps: [{calls: [{name: propose_orchestration, arguments: {goal: Fail, budgetCents: 100, roles: [{name: Dev}], tickets: [
      {id: a, title: Doomed, detail: CASE-reject, role: Dev}, &after {id: b, title: Never, role: Dev, dependsOn: [a]}]}}], usage: {output: 1}}]
  - when: CASE-dear
    steps: [{calls: [{name: propose_orchestration, arguments: {goal: Spend, budgetCents: 100, roles: [{name: Dev}], tickets: [
      {id: a, title: Endless, detail: CASE-spend, role: Dev}, *after]}}], usage: {output: 1}}]
  - when: CASE-stuck
    steps: [{calls: [{name: propose_orchestration, arguments: {goal: Hang, budgetCents: 100, roles: [{name: Dev}], tickets: [
      {id: a, title: Stuck, detail: CASE-hang, role: Dev}, *after]}}], usage: {output: 1}}]
`

func (d desk) ticket(title, body string, flags ...string) string {
	d.t.Helper()
	return d.dispatch(slices.Concat([]string{"ticket", "new", title, "--body", body}, flags)...)
}

func (d desk) expectTicket(id string, status automation.TicketStatus) (t automation.Ticket) {
	d.t.Helper()
	d.eventually("the ticket to end", func() bool { t = read[automation.Ticket](d, "tickets", id); return t.Ended() })
	if t.Status != status {
		d.t.Fatalf("the ticket is %+v, want %s", t, status)
	}
	return t
}

func childTickets(d desk) {
	bob, bobID := d.member()
	parent := d.expectTicket(bob.ticket("The parent", "CASE-parent", "--assign", "Dev"), automation.TicketDone)
	child, assigned, told := read[[]automation.Ticket](d, "tickets")[0], d.woken(run.WakeAssignment), d.woken(run.WakeChildCompleted)
	if child.ParentID != parent.ID || !child.Delivered || len(assigned) != 2 || len(told) != 1 || told[0].TicketID != parent.ID || assigned[1].ActingUserID != bobID {
		d.t.Fatalf("the child is %+v, after the runs %+v and %+v", child, assigned, told)
	}
	d.expectWake(assigned[0], run.WakeAssignment, bobID)
	d.expectWake(told[0], run.WakeChildCompleted, bobID)
	d.mentions("the parent's files", d.results(told[0].ID), "\n"+child.ID)
	d.prints(0, []string{"ticket", "ls"}, "The parent", "The child")
	d.prints(0, []string{"ticket", "show", child.ID}, "Pal", "done", "dispatch diff "+run.ShortID(child.WorkOf))
	d.refuses("would wait for itself", "ticket", "edit", child.ID, "--after", parent.ID)
	d.replayWorkflow("ticket-ended", "ticket-"+child.ID+"-1")
}

func dependentTickets(d desk) {
	left, right := d.ticket("Left", "CASE-left", "--assign", "Dev"), d.ticket("Right", "CASE-right")
	join := d.ticket("Join", "CASE-join", "--assign", "Dev", "--after", left+","+right)
	d.expectTicket(left, automation.TicketDone)
	if t := read[automation.Ticket](d, "tickets", join); t.Status != automation.TicketOpen {
		d.t.Errorf("a ticket began before its dependencies had delivered: %+v", t)
	}
	d.prints(0, []string{"ticket", "assign", right, "pal"}, "inProgress")
	joined := d.expectTicket(join, automation.TicketDone)
	d.mentions("the merged files", d.results(joined.RunID), "<<<<<<<", "left\n", "right\n")
	d.mentions("the prompt", d.dispatch("prompt", joined.RunID), "conflict", "README.md")

	failing := d.expectTicket(d.ticket("Doomed", "CASE-reject", "--assign", "Dev"), automation.TicketFailed)
	d.dispatch("ticket", "edit", failing.ID, "--body", "CASE-hang", "--status", "open")
	hanging := read[automation.Ticket](d, "tickets", failing.ID).RunID
	d.prints(0, []string{"ticket", "cancel", failing.ID}, "cancelled")
	if l := d.wait(hanging); l.StoppedBy != "ada" {
		d.t.Errorf("a cancelled ticket's run ended as %s", l.Outcome())
	}
	d.expectTicket(failing.ID, automation.TicketCancelled)
}

// calling returns a desk whose runs have a model of their own, which makes these calls and then writes a file.
func (d desk) calling(calls ...scripted.Call) desk {
	model := httptest.NewServer(scripted.New(scripted.Script{Scenes: []scripted.Scene{{Steps: []scripted.Step{{Calls: calls}, {Shell: "echo late > late"}}}}}))
	d.t.Cleanup(model.Close)
	other := desk{d.in(d.t), d.workspace}
	other.env = slices.Concat(d.env, []string{"ANTHROPIC_API_KEY=" + providerKey, "ANTHROPIC_BASE_URL=" + model.URL})
	return other
}

func ticketRights(d desk) {
	foreign := d.dispatch("--workspace", "default", "ticket", "new", "Elsewhere")
	asking := d.calling(
		scripted.Call{Name: run.ToolGetTickets, Arguments: map[string]any{"id": foreign}},
		scripted.Call{Name: run.ToolUpdateTicket, Arguments: map[string]any{"id": foreign, "status": "cancelled"}},
		scripted.Call{Name: run.ToolCreateTicket, Arguments: map[string]any{"title": "Child", "parent": foreign}},
		scripted.Call{Name: run.ToolCreateTicket, Arguments: map[string]any{"title": "Next", "dependsOn": []string{foreign}}},
	)
	if refusals := countEvents(d.delivered(asking.run("Try")), func(e run.Event) bool { return e.Type == run.EventToolResult && e.IsError }); refusals != 4 {
		d.t.Errorf("%d of 4 calls about another workspace's ticket were refused", refusals)
	}

	never := []string{d.ticket("Never", "")}
	handTo := func(agent string) scripted.Call {
		return scripted.Call{Name: run.ToolCreateTicket, Arguments: map[string]any{"title": "The same", "assignee": agent, "dependsOn": never}}
	}
	d.calling(handTo("Dev"), handTo("Pal"), handTo("pal")).run("Hand it out")
	if made := only(read[[]automation.Ticket](d, "tickets"), func(t automation.Ticket) bool { return t.Title == "The same" }); len(made) != 2 {
		d.t.Errorf("one text for two agents, and once more for one of them, made %+v", made)
	}

	own := d.ticket("Mine", "")
	if seen := d.results(d.submit("CASE-list")); !strings.Contains(seen, own) || strings.Contains(seen, foreign) || read[[]automation.Ticket](d, "tickets")[0].ParentID != "" {
		d.t.Errorf("a run with no ticket saw %q, and left %+v", seen, read[[]automation.Ticket](d, "tickets"))
	}
	asking = d.calling(scripted.Call{Name: run.ToolUpdateTicket, Arguments: map[string]any{"id": own, "status": "done"}})
	next := d.ticket("Next", "CASE-join", "--assign", "Dev", "--after", own)
	asking.dispatch("ticket", "assign", own, "Dev")
	d.mentions("the files after a ticket that called itself done early", d.results(d.expectTicket(next, automation.TicketDone).RunID), "late")

	// The owner's child must not lend the owner's rights to a member's parent.
	bob, bobID := d.member()
	parent := bob.ticket("The member's", "CASE-env")
	child := d.ticket("The owner's", "", "--parent", parent)
	bob.dispatch("ticket", "assign", parent, "Dev")
	d.wait(read[automation.Ticket](d, "tickets", parent).RunID)
	d.dispatch("ticket", "edit", child, "--status", "done")
	d.expectWake(d.awaitWoken(run.WakeChildCompleted, 1), run.WakeChildCompleted, bobID)
	d.expectTicket(parent, automation.TicketDone)
}

func (d desk) approve(task string, flags ...string) string {
	d.t.Helper()
	return d.dispatch("approve", d.run(task, append(flags, "--mode", "orchestrate")...).ID)
}

func (d desk) expectOrchestration(id string, status automation.Status, tickets ...automation.TicketStatus) (o automation.Orchestration) {
	d.t.Helper()
	d.eventually("the orchestration to end", func() bool {
		o = read[automation.Orchestration](d, "orchestrations", id)
		return o.Status != automation.Active
	})
	if o.Status != status || !slices.EqualFunc(o.Tickets, tickets, func(t automation.Ticket, want automation.TicketStatus) bool { return t.Status == want }) {
		d.t.Fatalf("the orchestration is %+v, want %s with %v", o, status, tickets)
	}
	return o
}

func orchestrationCompletes(d desk) {
	o := d.expectDiamond(d.approve("CASE-diamond"))
	d.prints(0, []string{"orchestration", "show", o.ID}, "completed", "Pal")
	d.refuses("already approved", "approve", o.RunID)
	d.replayWorkflow("orchestration-completed", automation.OrchestrationWorkflowID(o.ID))
}

// expectDiamond checks that each ticket was worked on once, and that the last has the work of all.
func (d desk) expectDiamond(id string) automation.Orchestration {
	d.t.Helper()
	o := d.expectOrchestration(id, automation.Completed, slices.Repeat([]automation.TicketStatus{automation.TicketDone}, 4)...)
	children := only(read[[]automation.Ticket](d, "tickets"), func(t automation.Ticket) bool { return t.ParentID == o.Tickets[1].ID })
	told := only(d.woken(run.WakeChildCompleted), func(l run.Log) bool { return l.TicketID == o.Tickets[1].ID })
	if len(children) != 1 || len(told) != 1 || o.Tickets[2].Assignee != "Pal" {
		d.t.Fatalf("the children %+v led to the wakes %+v, in %+v", children, told, o)
	}
	feed, assigned, branch := d.feed(0), d.woken(run.WakeAssignment), strings.Fields(d.dispatch("fetch", o.Tickets[3].WorkOf))[0]
	for _, t := range append(children, o.Tickets...) {
		starts := only(assigned, func(l run.Log) bool { return l.TicketID == t.ID })
		ends := only(feed, func(n automation.DomainEvent) bool {
			return n.Type == automation.TicketChanged && n.TicketID == t.ID && strings.HasPrefix(n.Text, "done")
		})
		if len(starts) != 1 || len(ends) != 1 || (t.ID != o.Tickets[1].ID && d.git(d.repo, "show", branch+":done/"+t.ID) != "once") {
			d.t.Errorf("the ticket %s began %d times and ended %d times, or its work is doubled", t.Title, len(starts), len(ends))
		}
	}
	if ends := only(feed, func(n automation.DomainEvent) bool {
		return n.Type == automation.OrchestrationEnded && n.RunID == o.RunID
	}); len(ends) != 1 {
		d.t.Errorf("the orchestration ended %d times", len(ends))
	}
	return o
}

func orchestrationFallsShort(d desk) {
	failed := d.expectOrchestration(d.approve("CASE-failing"), automation.Failed, automation.TicketFailed, automation.TicketCancelled)
	d.refuses("orchestration has ended", "ticket", "edit", failed.Tickets[0].ID, "--status", "open")
	if o := d.expectOrchestration(d.approve("CASE-dear", "--model", dear), automation.BudgetExhausted, automation.TicketFailed, automation.TicketCancelled); o.SpentMicros != 1e6 {
		d.t.Errorf("a budget of a dollar let %d micro-dollars through", o.SpentMicros)
	}
	id := d.approve("CASE-stuck")
	d.eventually("the third ticket run", func() bool { return len(d.woken(run.WakeAssignment)) == 3 })
	stuck := d.woken(run.WakeAssignment)[2]
	d.untilEvent(stuck.ID, run.EventText, "I")
	child := d.ticket("Below", "", "--parent", stuck.TicketID)
	d.prints(0, []string{"orchestration", "cancel", id}, "cancelled")
	d.expectOrchestration(id, automation.Cancelled, automation.TicketCancelled, automation.TicketCancelled)
	d.expectTicket(child, automation.TicketCancelled)
	if l := d.wait(stuck.ID); l.StoppedBy == "" {
		d.t.Errorf("its run ended as %s", l.Outcome())
	}
	d.prints(0, []string{"orchestration", "ls"}, "cancelled", "budgetExhausted", "failed")
	d.replayWorkflow("orchestration-cancelled", automation.OrchestrationWorkflowID(id))

	id = d.approve("CASE-stuck")
	d.eventually("the fourth ticket run", func() bool { return len(d.woken(run.WakeAssignment)) == 4 })
	d.cancelWorkflow(automation.OrchestrationWorkflowID(id))
	d.expectOrchestration(id, automation.Cancelled, automation.TicketCancelled, automation.TicketCancelled)
	d.expect(d.wait(d.woken(run.WakeAssignment)[3].ID), run.Errored, run.Failed, "")
	d.replayWorkflow("orchestration-cancelled-in-temporal", automation.OrchestrationWorkflowID(id))
}

func orchestrationIsTerminated(d desk) {
	id := d.approve("CASE-stuck")
	d.eventually("the first ticket run", func() bool { return len(d.woken(run.WakeAssignment)) == 1 })
	d.terminateWorkflow(automation.OrchestrationWorkflowID(id))
	var o automation.Orchestration
	d.eventually("the orchestration to end", func() bool {
		o = read[automation.Orchestration](d, "orchestrations", id)
		return o.Status != automation.Active
	})
	// Temporal itself stops the first ticket's run, which may fail that ticket before the rest are cancelled.
	if l := d.wait(d.woken(run.WakeAssignment)[0].ID); o.Status != automation.Cancelled || o.Tickets[1].Status != automation.TicketCancelled || l.StoppedBy == "" {
		d.t.Errorf("the orchestration is %+v, and its run ended as %s", o, l.Outcome())
	}
}
