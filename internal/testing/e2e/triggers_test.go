package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/starter"
)

// reactionTo is the id of the workflow that the workspace's newest trigger starts for the nth event of a type.
func (d desk) reactionTo(kind automation.DomainEventType, n int) string {
	events := only(d.feed(0), func(n automation.DomainEvent) bool { return n.Type == kind })
	id := fmt.Sprintf("trigger-%s-%d", read[[]automation.Trigger](d, "triggers")[0].ID, events[n-1].Seq)
	temporal := d.temporalClient()
	d.eventually("the trigger's workflow", func() bool { _, err := temporal.DescribeWorkflowExecution(d.context(), id, ""); return err == nil })
	return id
}

func promptTrigger(d desk) {
	d.refuses("unknown event", "trigger", "add", "x", "--on", "Lunch", "--prompt", "x")
	d.refuses("one action", "trigger", "add", "x", "--on", "GoalEnded")
	d.prints(0, []string{"trigger", "add", "triage", "--on", "agentruncompleted", "--agent", "pal", "--prompt", "Look into it"}, "is set")
	bob, bobID := d.member()
	d.expect(bob.run("CASE-spend", "--model", dear, "--budget", "0.5"), run.Errored, run.Failed, run.BudgetExceeded)
	d.expectWake(d.awaitWoken(run.WakeFollowUp, 1), run.WakeFollowUp, bobID)
	d.replayWorkflow("trigger", d.reactionTo(automation.AgentRunCompleted, 2))
	if woken := d.woken(run.WakeFollowUp); len(woken) != 1 || woken[0].AgentName != "Pal" {
		d.t.Errorf("the trigger started %+v", woken)
	}
	if all := d.feed(0); !reflect.DeepEqual(d.feed(1), all[1:]) {
		d.t.Errorf("the feed does not resume after the first of %+v", all)
	}
	d.prints(0, []string{"feed"}, "AgentRunCompleted", "MessageReceived")
	d.prints(0, []string{"trigger", "ls"}, "triage")
	d.prints(0, []string{"trigger", "rm", "Triage"}, "Removed")
}

func webhookTrigger(d desk) {
	type call struct {
		http.Header
		body string
	}
	calls, answers := make(chan call, 100), []int{http.StatusServiceUnavailable, http.StatusNoContent, http.StatusGone}
	var count atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- call{r.Header, string(body)}
		w.WriteHeader(answers[min(count.Add(1), 3)-1])
	}))
	defer receiver.Close()
	secret := d.dispatch("trigger", "add", "hook", "--on", "TicketChanged", "--webhook", receiver.URL+"/private-path")
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	d.check(err)
	ticket := d.ticket("News", "")
	d.replayWorkflow("webhook-retried", d.reactionTo(automation.TicketChanged, 1))
	if len(calls) != 2 {
		d.t.Fatalf("a 503 and a 204 took %d calls", len(calls))
	}
	first, second := <-calls, <-calls
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(first.Get("Webhook-Id") + "." + second.Get("Webhook-Timestamp") + "." + second.body))
	if second.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) || first.body != second.body || !strings.Contains(first.body, ticket) {
		d.t.Errorf("the calls were %+v and %+v", first, second)
	}
	d.dispatch("ticket", "cancel", ticket)
	d.mentions("the incident", d.awaitIncident(automation.TriggerFailed)[0].Text, "410")
	d.replayWorkflow("webhook-refused", d.reactionTo(automation.TicketChanged, 2))
	if listed := d.dispatch("trigger", "ls", "--json"); strings.Contains(listed, "private-path") || strings.Contains(listed, "sealed") || len(calls) != 1 {
		d.t.Errorf("a 410 took %d calls, and the list is %s", len(calls), listed)
	}
}

// workflowTrigger's pipeline sets itself off with every step. The steps fail before they launch, which is quick.
func workflowTrigger(d desk) {
	own := worker.New(d.temporalClient(), "reactions", worker.Options{})
	own.RegisterWorkflowWithOptions(func(ctx workflow.Context, event starter.Event) error {
		return starter.Child(ctx, starter.Request{Space: event.SpaceID, Workspace: event.WorkspaceID, Prompt: "Again", Credential: "none", Choice: starter.Choice{Model: dear}}).Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "Again"})
	d.check(own.Start())
	defer own.Stop()
	d.dispatch("trigger", "add", "again", "--on", "AgentRunCompleted", "--when", "undelivered", "--workflow", "Again", "--task-queue", "reactions")
	bob, bobID := d.member()
	bob.run("CASE-env")
	bob.run("CASE-reject")
	d.awaitIncident(automation.HopLimit)
	if steps := only(d.woken(run.WakePipelineStep), func(l run.Log) bool { return l.ActingUserID == bobID }); len(steps) != automation.MaxHops {
		d.t.Errorf("%d steps acted for the member", len(steps))
	}
}

// orchestrate keeps an orchestration going while it kills the server, and checks that each reaction happened once.
func (c *chaos) orchestrate(kills int) {
	c.applyTeam("{name: team, agents: [{name: Dev, monthlyBudget: 0.01}, {name: Pal, role: tester}]}")
	d := desk{c.world, "team"}
	d.env = append(d.env[:len(d.env):len(d.env)], "DISPATCH_WORKSPACE=team")
	d.dispatch("trigger", "add", "after", "--on", "OrchestrationEnded", "--space", "reports", "--prompt", "Report")
	var ids []string
	for range kills {
		if len(ids) == 0 || read[automation.Orchestration](d, "orchestrations", ids[len(ids)-1]).Status != automation.Active {
			ids = append(ids, d.approve("CASE-diamond"))
		}
		time.Sleep(time.Duration(c.random.IntN(1500)) * time.Millisecond)
		c.restart(syscall.SIGKILL)
	}
	for _, id := range ids {
		d.expectDiamond(id)
	}
	d.awaitWoken(run.WakeFollowUp, len(ids))
	feed := d.feed(0)
	for _, l := range read[[]run.Log](d, "runs") {
		if ends := only(feed, func(n automation.DomainEvent) bool { return n.Type == automation.AgentRunCompleted && n.RunID == l.ID }); len(ends) != 1 {
			c.t.Errorf("the end of run %s was published %d times", l.ID, len(ends))
		}
	}
	crossed := only(feed, func(n automation.DomainEvent) bool { return n.Type == automation.BudgetThresholdCrossed })
	if triggered := d.woken(run.WakeFollowUp); len(triggered) != len(ids) || len(crossed) != 2 {
		c.t.Errorf("%d orchestrations set off %d runs, and crossed %d thresholds", len(ids), len(triggered), len(crossed))
	}
	c.t.Logf("%d orchestrations under %d kills of dispatchd", len(ids), kills)
}
