package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// showWake prints what an agent's environment says of its wake.
const showWake = `{shell: "env | grep ^DISPATCH_"}`

// dear is a model whose output costs a cent a token, and whose input is free.
const dear = "anthropic/claude-opus-5-5"

const unattendedScript = `
scenes:
  - {when: Summarise the conversation, steps: [{text: It was about the wake.}]}
  - {when: CASE-env, steps: [` + showWake + `]}
  - {when: CASE-hang, steps: [{text: I am stuck, hold: for ever}]}
  - {when: CASE-reject, steps: [{faults: [{status: 400, always: true}]}]}
  - {when: CASE-spend, steps: [{shell: "true", usage: {output: 50}, repeat: 100000}]}
` + goalScenes + ticketScenes + diamondScenes + wakeScenes

// TestUnattended gives each case a workspace of its own, in which a member has a token too.
func TestUnattended(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: unattendedScript, serverKey: true, unstarted: true, serverEnv: []string{agentsPath(t, "")}})
	w.write("user/data/prices.yaml", "models: {claude-opus-5-5: {input: 0, output: 10000}}")
	w.start()
	cases := map[string]func(desk){
		"budget-builtin": func(d desk) { neverStops(d, "builtin") }, "budget-claude": func(d desk) { agentsPath(d.t, "claude"); neverStops(d, "claude") },
		"compact-claude": claudeCompacts,
		"check":          goalCheck, "goal-limits": goalLimits, "goal-control": goalControl, "monthly": monthlyBudget,
		"children": childTickets, "dependencies": dependentTickets, "ticket-rights": ticketRights,
		"orchestration": orchestrationCompletes, "orchestration-ends": orchestrationFallsShort, "orchestration-terminated": orchestrationIsTerminated,
		"wakes": otherWakes, "endless": endlessFollowUp, "checker": checkerReviews,
		"prompt": promptTrigger, "webhook": webhookTrigger, "workflow": workflowTrigger, "example": examplePipeline,
	}
	team := "workspaces:\n"
	for name := range cases {
		team += fmt.Sprintf("- {name: %s, repos: [{name: app, location: %q}], agents: [{name: Dev}, {name: Pal, role: tester}]}\n", name, w.repo)
	}
	w.applyTeam("%s", team)
	t.Run("restart", func(t *testing.T) { followUpsOutlastRestart(w, t) })
	for name, check := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := desk{w.in(t), name}
			d.env = slices.Concat(d.env, []string{"DISPATCH_WORKSPACE=" + name})
			check(d)
		})
	}
}

// desk is a world whose commands go to one workspace.
type desk struct {
	*world
	workspace string
}

// member returns the desk of a new member, and their id.
func (d desk) member() (desk, string) {
	bob := desk{d.as(d.dispatch("users", "add", "bob-"+d.workspace, "--workspaces", d.workspace)), d.workspace}
	bob.dispatch("space", "new", "own")
	bob.dispatch("followup", "add", "own", "Some day", "--in", "99d") // which shows the id
	id := read[[]automation.FollowUp](d, "follow-ups")[0].Origin.UserID
	if id == "" || id == run.Owner {
		d.t.Fatalf("a member's follow-up acts for %q", id)
	}
	return bob, id
}

// read gets a route in the desk's workspace, and waits out an outage.
func read[T any](d desk, route ...string) (value T) {
	d.t.Helper()
	ctx := d.context()
	d.check(client.Patiently(ctx, func() {}, func() (err error) {
		address := strings.Join(route, "/") + "?workspace=" + d.workspace
		if slices.Equal(route, []string{"runs"}) {
			address += "&limit=10000"
		}
		value, err = client.Get[T](ctx, d.api, address)
		return err
	}))
	return value
}

func only[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !keep(one) })
}

// woken lists the workspace's chains that began for a reason, oldest first.
func (d desk) woken(reason run.WakeReason) []run.Log {
	logs := only(read[[]run.Log](d, "runs"), func(l run.Log) bool { return l.WakeReason == reason })
	slices.Reverse(logs)
	return logs
}

// awaitWoken waits for n runs with a wake reason, and returns the last once it has ended.
func (d desk) awaitWoken(reason run.WakeReason, n int) run.Log {
	d.t.Helper()
	d.eventually(fmt.Sprint(n, " runs woken by ", reason), func() bool { return len(d.woken(reason)) >= n })
	return d.wait(d.woken(reason)[n-1].ID)
}

// expectWake checks what the log, the prompt and the environment of a run that called showWake say of its wake.
func (d desk) expectWake(l run.Log, reason run.WakeReason, userID string) {
	d.t.Helper()
	env := textOf(d.delivered(l), run.EventToolResult)
	if l.WakeReason != reason || l.ActingUserID != userID {
		d.t.Errorf("the run was woken by %s for %s, want %s for %s", l.WakeReason, l.ActingUserID, reason, userID)
	}
	prompt := d.dispatch("prompt", l.ID)
	for name, value := range map[string]string{
		"WAKE_REASON": string(reason), "RUN_ID": l.ID, "AGENT_ID": l.AgentID, "WORKSPACE_ID": l.WorkspaceID, "SPACE_ID": l.SpaceID,
		"MESSAGE_ID": l.MessageID, "TICKET_ID": l.TicketID, "PIPELINE_RUN_ID": l.PipelineRunID,
	} {
		if value != "" {
			d.mentions("the environment", env, "DISPATCH_"+name+"="+value)
			d.mentions("the prompt", prompt, value)
		}
	}
}

// feed reads the workspace's domain events after a seq, which must follow with no gap.
func (d desk) feed(after int64) (notices []automation.DomainEvent) {
	d.t.Helper()
	for line := range strings.Lines(d.dispatch("feed", "--json", "--after", fmt.Sprint(after))) {
		var n automation.DomainEvent
		if d.check(json.Unmarshal([]byte(line), &n)); n.Seq != after+int64(len(notices))+1 {
			d.t.Fatalf("event %d after %d has the seq %d", len(notices)+1, after, n.Seq)
		}
		notices = append(notices, n)
	}
	return notices
}

func (d desk) awaitIncident(kind automation.IncidentKind) (found []automation.Incident) {
	d.t.Helper()
	d.eventually("a "+string(kind)+" incident", func() bool {
		found = only(read[[]automation.Incident](d, "incidents"), func(i automation.Incident) bool { return i.Kind == kind })
		return len(found) > 0
	})
	return found
}

// cancelWorkflow does what the button in the Temporal UI does.
func (d desk) cancelWorkflow(id string) {
	d.t.Helper()
	d.check(d.temporalClient().CancelWorkflow(d.context(), id, ""))
}

// terminateWorkflow waits for a workflow to start, and terminates it.
func (d desk) terminateWorkflow(id string) {
	d.t.Helper()
	temporal := d.temporalClient()
	d.eventually("the workflow "+id, func() bool { return temporal.TerminateWorkflow(d.context(), id, "", "a test") == nil })
}

// prints runs the CLI, and checks its exit status and all that it wrote.
func (d desk) prints(status int, args []string, parts ...string) {
	d.t.Helper()
	o := d.try(args...)
	if d.t.Logf("$ dispatch %s\n%s%s", strings.Join(args, " "), o.stdout, o.stderr); o.status != status {
		d.t.Errorf("%q exited with %d, want %d", args, o.status, status)
	}
	d.mentions("the output", o.stdout+o.stderr, parts...)
}
