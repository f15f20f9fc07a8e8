package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/starter"
)

const wakeScenes = `
  - {when: Go on from where the earlier attempt stopped, steps: [` + showWake + `]}
  - {when: CASE-later, steps: [{calls: [{name: schedule_follow_up, arguments: {text: CASE-env, in: 1s}}]}]}
  - {when: CASE-again, steps: [{calls: [{name: schedule_follow_up, arguments: {text: CASE-again, in: 1ms}}]}]}
  - {when: Split this feature, steps: [{calls: [{name: submit_output, arguments: {output: {parts: [one]}}}]}, {calls: [{name: submit_output, arguments: {output: {parts: [CASE-left, CASE-right]}}}]}]}
  - {when: give your verdict, steps: [{calls: [{name: submit_output, arguments: {output: {approved: true, reason: It is sound.}}}]}]}
`

func followUpsOutlastRestart(w *world, t *testing.T) {
	d := desk{w.in(t), "default"}
	for _, space := range []string{"once", "every", "cron"} {
		d.dispatch("space", "new", space)
	}
	d.prints(0, []string{"followup", "add", "cron", "CASE-env", "--cron", "0 9 29 2 *"}, "-02-")
	d.refuses("no cron line", "followup", "add", "cron", "x", "--cron", "daily")
	d.refuses("say when", "followup", "add", "cron", "x")
	d.refuses("no time to come", "followup", "add", "cron", "x", "--at", "2001-01-01T00:00:00Z")
	cron := d.dispatch("followup", "add", "cron", "CASE-env", "--cron", "@every 2s")
	every, once := d.dispatch("followup", "add", "every", "CASE-env", "--every", "1s"), d.dispatch("followup", "add", "once", "CASE-env", "--in", "1s")
	terminated := d.dispatch("followup", "add", "once", "Never", "--in", "99d")
	d.terminateWorkflow(automation.FollowUp{ID: terminated}.WorkflowID())
	outgrown := automation.FollowUp{ID: d.dispatch("followup", "add", "once", "Some day", "--in", "99d")}
	temporal := d.temporalClient()
	d.eventually("Temporal to terminate a timer as it does a long history", func() bool {
		_, err := temporal.WorkflowService().TerminateWorkflowExecution(d.context(), &workflowservice.TerminateWorkflowExecutionRequest{
			Namespace: d.exports()["TEMPORAL_NAMESPACE"], WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: outgrown.WorkflowID()}, Identity: "history-service",
		})
		return err == nil
	})
	w.restart(syscall.SIGKILL)
	temporal = d.temporalClient()
	d.eventually("a new timer", func() bool {
		described, err := temporal.DescribeWorkflowExecution(d.context(), outgrown.WorkflowID(), "")
		return err == nil && described.GetWorkflowExecutionInfo().GetCloseTime() == nil
	})
	d.prints(0, []string{"followup", "ls"}, "Some day")
	d.dispatch("followup", "rm", outgrown.ID)
	d.eventually("the end of the terminated follow-up", func() bool { return !strings.Contains(d.dispatch("followup", "ls"), "Never") })
	in := func(space string) []run.Log {
		return only(d.woken(run.WakeFollowUp), func(l run.Log) bool { return l.SpaceName == space })
	}
	d.eventually("the follow-ups", func() bool { return len(in("once")) > 0 && len(in("every")) > 1 && len(in("cron")) > 1 })
	d.prints(0, []string{"followup", "ls"}, "every 1s", "0 9 29 2 *")
	d.dispatch("followup", "rm", every)
	d.cancelWorkflow(automation.FollowUp{ID: cron}.WorkflowID())
	d.replayWorkflow("follow-up-cancelled-in-temporal", automation.FollowUp{ID: cron}.WorkflowID())
	d.replayWorkflow("follow-up-once", automation.FollowUp{ID: once}.WorkflowID())
	d.replayWorkflow("follow-up-cancelled", automation.FollowUp{ID: every}.WorkflowID())
	d.expectWake(d.wait(in("once")[0].ID), run.WakeFollowUp, run.Owner)
	left := read[[]automation.FollowUp](d, "follow-ups")
	if len(in("once")) != 1 || in("every")[1].Hops != 0 || len(left) != 1 || left[0].NextAt.Format("01-02 15:04") != "02-29 09:00" || left[0].NextAt.Before(time.Now()) {
		t.Errorf("the runs are %+v and %+v, and %+v is left", in("once"), in("every"), left)
	}
}

func otherWakes(d desk) {
	bob, bobID := d.member()
	d.expectWake(bob.run("CASE-env"), run.WakeUserMessage, bobID)
	bob.run("CASE-later")
	d.expectWake(d.awaitWoken(run.WakeFollowUp, 1), run.WakeFollowUp, bobID)

	lost := bob.submit("CASE-hang")
	d.untilEvent(lost, run.EventText, "I")
	d.killAgent(d.log(lost))
	d.expectWake(d.wait(lost), run.WakeRecovery, bobID)

	ticket := d.ticket("For a pipeline", "")
	handle, err := starter.Start(d.context(), d.temporalClient(), "woken-step", starter.Request{
		Workspace: d.workspace, Prompt: "CASE-env", PipelineRunID: "nightly", TicketID: ticket, ActingUserID: bobID,
	})
	d.check(err)
	var result starter.Result
	d.check(handle.Get(d.context(), &result))
	d.expectWake(result, run.WakePipelineStep, bobID)
	d.expectTicket(ticket, automation.TicketDone)
}

func endlessFollowUp(d desk) {
	d.run("CASE-again")
	d.awaitIncident(automation.HopLimit)
	if woken, left := d.woken(run.WakeFollowUp), read[[]automation.FollowUp](d, "follow-ups"); len(woken) != automation.MaxHops || len(left) != 0 {
		d.t.Errorf("%d runs followed, and %+v is left", len(woken), left)
	}
	d.prints(0, []string{"incidents"}, "20 times with no human between")
}

func checkerReviews(d desk) {
	d.dispatch("space", "new", "checked")
	d.prints(0, []string{"space", "checker", "checked", "Pal"}, "Pal")
	bob, bobID := d.member()
	work := bob.run("CASE-left", "--space", "checked")
	review := d.awaitWoken(run.WakeFollowUp, 1)
	d.mentions("the checker's prompt", d.dispatch("prompt", review.ID), "Review the work that Dev has just done in run "+run.ShortID(work.ID))
	if runs := read[[]run.Log](d, "runs"); len(runs) != 2 || review.AgentName != "Pal" || review.Mode != run.Review || review.ActingUserID != bobID {
		d.t.Errorf("the runs are %+v", runs)
	}
	if space := read[run.Space](d, "spaces", work.SpaceID); space.Mode != run.Chat {
		d.t.Errorf("the review left the space in %s mode", space.Mode)
	}
}

func examplePipeline(d desk) {
	var report struct {
		Parts []struct {
			RunID    string
			Approved bool
		}
		CostMicros int64
	}
	example := testenv.Example(d.t)
	d.check(json.Unmarshal([]byte(d.must(d.command("sh", "-c", `eval "$(dispatch env)" && exec "$@"`, "sh", example, ".", "add an export"))), &report))
	if len(report.Parts) != 2 || !report.Parts[0].Approved || !report.Parts[1].Approved {
		d.t.Fatalf("the report is %+v", report)
	}
	first, second := d.log(report.Parts[0].RunID), d.log(report.Parts[1].RunID)
	var cost int64
	steps := only(desk{d.world, "default"}.woken(run.WakePipelineStep), func(l run.Log) bool { return l.PipelineRunID == first.PipelineRunID })
	for _, l := range steps {
		cost += l.CostMicros
	}
	if first.SpaceID == second.SpaceID || len(steps) != 5 || cost != report.CostMicros || d.fetched(second.ID, "README.md") != "right" {
		d.t.Errorf("%d steps cost %d, and the report is %+v", len(steps), cost, report)
	}
}
