package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/engine"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/starter"
)

const pipelinesScript = `
scenes:
  - when: commit
    steps: [{shell: echo $DISPATCH_PIPELINE_RUN_ID $DISPATCH_WAKE_REASON > made && git add . && git commit -qm Made}, {text: Committed.}]
  - when: be rejected
    steps: [{faults: [{status: 401, always: true}]}]
  - when: hang on
    steps: [{text: Hanging on., hold: never}]
  - when: be signalled
    steps: [{text: Waiting for it., shell: 'true', hold: signals}]
  - when: one line
    steps: [{text: Done.}]
  - when: a great deal
    steps:
      # The low usage keeps the harness from compacting, which would start the scene again.
      - {shell: yes | head -c 4000000, usage: {input: 9}}
      - {text: Done., usage: {input: 9}}
  - when: many calls
    steps:
      - {shell: echo $RANDOM, repeat: 100, usage: {input: 9}}
      - {text: Done., usage: {input: 9}}
`

func TestPipelines(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: pipelinesScript, serverKey: true})
	together(w, map[string]func(*world){
		"the official CLI": officialCLI, "starter": starterPackage, "child": childWorkflow, "failure": failedWorkflow,
		"signals": signals, "history": boundedHistory, "outside cluster": outsideCluster,
	})
}

func (w *world) request(prompt string) starter.Request {
	return starter.Request{Prompt: prompt, Repos: []starter.Repo{{Location: w.repo}}}
}

func officialCLI(w *world) {
	execute := func(id, input string) outcome {
		return w.temporalCLI("workflow", "execute", "--type", "Dispatch", "--task-queue", "dispatch", "--workflow-id", id, "--input", input, "-o", "json")
	}
	input := fmt.Sprintf(`{"repos":[%q],"prompt":"commit","model":"anthropic/claude-haiku-4-5","pipelineRunId":"nightly-7"}`, w.repo)
	var first, again struct{ Result run.Log }
	w.check(json.Unmarshal([]byte(execute("from-cli", input).stdout), &first))
	w.delivered(first.Result)
	if work := first.Result.Repos[0]; work.Base != w.git(w.repo, "rev-parse", "HEAD") || work.Head == work.Base {
		w.t.Errorf("the result's work is %+v", work)
	}
	w.contains(w.dispatch("diff", first.Result.ID), "+nightly-7 pipelineStep")

	w.check(json.Unmarshal([]byte(execute("from-cli", input).stdout), &again))
	if again.Result.ID != first.Result.ID || again.Result.CostMicros != first.Result.CostMicros {
		w.t.Errorf("starting one workflow id twice made a second run: %+v", again.Result)
	}
	w.eventually("the search attributes", func() bool {
		return strings.Contains(w.temporalCLI("workflow", "list", "-q", "DispatchPipelineRun='nightly-7' AND DispatchAgent='Dev'").stdout, "from-cli")
	})
	for i, refused := range [][2]string{
		{`{"prompt":"x","budgetCent":5}`, "budgetCent"}, {`{"prompt":""}`, "the prompt is empty"}, {`{"prompt":"x","agent":"Nobody"}`, "unknown agent"},
		{`{"prompt":"x","repos":["/no/such/repo"]}`, "/no/such/repo"}, {`{"prompt":"x","model":"openai/gpt-5.5"}`, "no API key"},
		{fmt.Sprintf(`{"runId":%q}`, first.Result.ID), "set by the server alone"},
	} {
		o := execute(fmt.Sprint("refused-", i), refused[0])
		w.contains(o.stdout, "FAILED")
		w.contains(o.stdout, refused[1])
	}
}

func starterPackage(w *world) {
	request := w.request("commit")
	request.GitIdentity = &starter.GitIdentity{Name: "Release Bot", Email: "bot@example.com"}
	handle, err := starter.Start(w.context(), w.temporalClient(), "from-go", request)
	w.check(err)
	var result starter.Result
	w.check(handle.Get(w.context(), &result))
	w.delivered(result)
	w.contains(w.git(w.repo, "log", "-1", "--format=%an/%cn", w.dispatch("fetch", result.ID)), "Release Bot/Release Bot")
}

func childWorkflow(w *world) {
	pipeline := func(ctx workflow.Context) (results [2]starter.Result, err error) {
		if err := starter.Child(ctx, w.request("commit")).Get(ctx, &results[0]); err != nil {
			return results, err
		}
		results[1], _ = starter.ResultOf(starter.Child(ctx, starter.Request{Space: results[0].SpaceID, Prompt: "be rejected"}).Get(ctx, nil))
		return results, nil
	}
	c := w.temporalClient()
	own := worker.New(c, "pipeline", worker.Options{})
	own.RegisterWorkflowWithOptions(pipeline, workflow.RegisterOptions{Name: "Pipeline"})
	w.check(own.Start())
	defer own.Stop()
	handle, err := c.ExecuteWorkflow(w.context(), client.StartWorkflowOptions{TaskQueue: "pipeline"}, "Pipeline")
	w.check(err)
	var results [2]starter.Result
	w.check(handle.Get(w.context(), &results))
	w.delivered(results[0])
	w.replay("pipeline-step", results[0])
	w.expect(results[1], run.Errored, run.Failed, run.Unknown)
	if results[1].SpaceID != results[0].SpaceID {
		w.t.Error("the second step did not go on in the first one's space")
	}
}

func failedWorkflow(w *world) {
	c := w.temporalClient()
	failed := w.run("be rejected <b>now</b>")
	cause, ok := errors.AsType[*temporal.ApplicationError](c.GetWorkflow(w.context(), failed.WorkflowID, "").Get(w.context(), nil))
	if !ok || cause.Type() != string(run.Unknown) || !cause.NonRetryable() || !strings.Contains(cause.Message(), failed.Summary) {
		w.t.Errorf("the workflow failed with %v", cause)
	}
	keyless := w.request("one line")
	keyless.Model = "gpt-5.5"
	handle, err := starter.Start(w.context(), c, "keyless", keyless)
	w.check(err)
	missing, _ := starter.ResultOf(handle.Get(w.context(), nil))
	if failed.ErrorCode != run.CodeKeyRejected || missing.ErrorCode != run.CodeKeyMissing || missing.ErrorFamily != run.Unknown {
		w.t.Errorf("a rejected key has the code %q, and a missing one gave %+v", failed.ErrorCode, missing)
	}
	described := w.temporalCLI("workflow", "describe", "-w", failed.WorkflowID).stdout
	w.contains(described, `Dev, for ada: be rejected \\<b\\>now`)
	w.contains(described, "DispatchErrorFamily")

	id := w.submit("hang on")
	w.held("hang on")
	w.dispatch("stop", id)
	if result, ok := starter.ResultOf(c.GetWorkflow(w.context(), run.WorkflowID(id), "").Get(w.context(), nil)); !ok || result.StoppedBy != "ada" {
		w.t.Errorf("the stopped workflow's result is %+v", result)
	}
	w.contains(w.temporalCLI("workflow", "describe", "-w", run.WorkflowID(id)).stdout, "CANCELED")
}

func signals(w *world) {
	c, id := w.temporalClient(), w.submit("be signalled")
	w.held("be signalled")
	answer, err := c.QueryWorkflow(w.context(), run.WorkflowID(id), "", starter.QueryStatus)
	w.check(err)
	var status starter.Status
	if w.check(answer.Get(&status)); status.RunID != id || status.Phase != "the agent is running" {
		w.t.Errorf("the status is %+v", status)
	}
	w.temporalCLI("workflow", "signal", "-w", run.WorkflowID(id), "--name", "pause")
	w.until(id, "the pause is recorded", func(l run.Log) bool { return l.PausedBy != "" })
	w.model.Release("signals")
	w.until(id, "it stands still", func(l run.Log) bool { return l.Paused })
	w.temporalCLI("workflow", "signal", "-w", run.WorkflowID(id), "--name", "steer", "--input", `"by signal"`)
	w.untilEvent(id, run.EventDebug, "by signal")
	w.check(c.SignalWorkflow(w.context(), run.WorkflowID(id), "", starter.SignalResume, nil))
	w.delivered(w.wait(id))
	w.replay("signalled", w.log(id))
	if w.lastConversation("by signal") == "" {
		w.t.Error("the steer did not reach the model")
	}
}

func boundedHistory(w *world) {
	c := w.temporalClient()
	measure := func(l run.Log) (size int) {
		w.delivered(l)
		w.check(c.GetWorkflow(w.context(), l.WorkflowID, "").Get(w.context(), nil))
		for events := c.GetWorkflowHistory(w.context(), l.WorkflowID, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			w.check(err)
			size += proto.Size(event)
		}
		return size
	}
	small := measure(w.run("one line"))
	prompt := strings.Repeat("word ", 160_000) + "a great deal"
	large := max(measure(w.run(prompt)), measure(w.run("many calls")))
	// The task's headline and the counters have more characters, and a loaded machine may retry a workflow task.
	if large > small+3000 || w.lastConversation(prompt) == "" {
		w.t.Errorf("the history grew from %d to %d bytes, or the prompt did not arrive whole", small, large)
	}
}

// outsideCluster points an installation at a Temporal that it did not start.
func outsideCluster(parent *world) {
	cluster := startCluster(parent)
	w := newWorld(parent.t, setup{script: pipelinesScript, serverEnv: cluster})
	w.delivered(w.run("commit"))
	w.contains(w.try("ui", "--temporal").stderr, "that cluster's own UI")
	if _, err := os.Stat(w.home.Path("temporal")); err == nil {
		w.t.Error("the bundled server was started as well")
	}
}

// startCluster runs a Temporal of its own, and returns the variables that point a dispatchd at it.
func startCluster(w *world) (env []string) {
	cluster, err := engine.Open(w.context(), engine.Config{
		Program: testenv.Program(w.t, "dispatch-temporal"), Dir: w.t.TempDir(), Log: slog.New(slog.DiscardHandler),
	})
	w.check(err)
	w.t.Cleanup(func() { _ = cluster.Close() })
	for _, pair := range cluster.Exports() {
		env = append(env, "DISPATCH_"+pair)
	}
	return env
}
