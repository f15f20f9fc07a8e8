package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

const subagentScript = `
scenes:
  - when: FAN-OUT
    steps: [{calls: [{name: task, arguments: {prompt: LEFT}}, {name: task, arguments: {prompt: RIGHT}}]}, {text: Both are back.}]
  - when: LEFT
    steps: [{text: Trying to write., hold: fan, shell: echo no > README.md}, {shell: sh write.sh}, {shell: ls}, {text: Report from the left.}]
  - when: RIGHT
    steps: [{text: Going deeper., hold: fan, calls: [{name: task, arguments: {prompt: DEEP, write: true}}, {name: task, arguments: {prompt: DEEP}}]}, {text: Report from the right.}]
  - when: DEEP
    steps: [{calls: [{name: search_memory, arguments: {query: anything}}]}, {text: Report from below.}]

  - when: WRITERS
    steps: [{calls: [{name: task, arguments: {prompt: SCRIBE one, write: true}}, {name: task, arguments: {prompt: SCRIBE two, write: true}}]}]
  - when: SCRIBE
    steps: [{shell: 'echo in >> effects; until [ -e open ]; do sleep 0.1; done; echo out >> effects'}]

  - when: SPLURGE
    steps: [{calls: [{name: task, arguments: {prompt: SPEND}}]}]
  - when: SPEND
    steps: [{shell: "true", repeat: 9, usage: {input: 10, output: 50000}}]

  - when: DELEGATE
    steps: [{calls: [{name: task, arguments: {prompt: WAIT, write: true}}]}, {text: It is back.}]
  - when: WAIT
    steps: [{shell: '` + gate + `', timeoutSeconds: 600}, {shell: echo after >> effects}, {text: Report after the gate.}]

  - when: ENTRUST
    steps: [{calls: [{name: task, arguments: {prompt: RISK, write: true}}]}]
  - when: RISK
    steps: [{shell: touch risky}]
`

func TestSubagents(t *testing.T) {
	t.Parallel()
	for name, postgres := range map[string]bool{"sqlite": false, "postgres": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{script: subagentScript, postgres: postgres})
			together(w, map[string]func(*world){
				"readers": readersFanOut, "writers": writersTakeTurns, "ceiling": ceilingBindsSubagents, "pause": pauseReachesSubagents,
				"approval": subagentAsksTheTerminal, "stop": endReachesSubagents("stop"), "terminate": endReachesSubagents("terminate"),
			})
			w.subagentOutlivesTheServer()
		})
	}
}

// family waits until a run and its subagents number n, and returns them, the run first.
func (w *world) family(id string, n int) (logs []run.Log) {
	w.t.Helper()
	w.until(id, "the subagents", func(run.Log) bool {
		logs = get[[]run.Log](w, "runs", id, "lineage")
		return len(logs) >= n
	})
	if len(logs) != n {
		w.t.Fatalf("want %d runs:\n%s", n, w.dispatch("tree", id))
	}
	return logs
}

// delegated returns a run and its subagent, with that at the gate.
func (w *world) delegated(flags ...string) (parent, child run.Log) {
	w.t.Helper()
	logs := w.family(w.submit("DELEGATE", flags...), 2)
	return logs[0], w.atGate(logs[1].ID)
}

func readersFanOut(w *world) {
	w.repo = w.newRepo("two/app", map[string]string{"README.md": "hello\n", "write.sh": "echo no > README.md\n"})
	id := w.submit("FAN-OUT")
	w.held("LEFT")
	w.held("RIGHT")
	w.model.Release("fan")
	top := w.wait(id)
	w.mentions("the results", textOf(w.delivered(top), run.EventToolResult), "Report from the left.", "Report from the right.")

	var own int64
	var results string
	for _, l := range w.family(id, 4) {
		own, results = own+l.CostMicros-l.SubagentCostMicros, results+textOf(w.delivered(l), run.EventToolResult)
		if l.ID == id {
			continue
		}
		started := w.history(l.WorkflowID).Events[0].GetWorkflowExecutionStartedEventAttributes()
		if parent := started.GetParentWorkflowExecution().GetWorkflowId(); parent != run.WorkflowID(l.SpawnedBy) {
			w.t.Errorf("the workflow of %s is a child of %q", l.Task, parent)
		}
		if tools := w.lastExchange(l.ID).Tools; slices.Contains(tools, "write") || slices.Contains(tools, run.ToolTask) != (l.SpawnedBy == id) {
			w.t.Errorf("%s has the tools %v", l.Task, tools)
		}
	}
	w.mentions("the results", results, "denied by the read-only mode", "Read-only file system", "you may not write", "Report from below.")
	if own != top.CostMicros || top.SubagentCostMicros == 0 || w.git(w.treeOf(id), "status", "--porcelain") != "" {
		w.t.Errorf("the runs spent %d, the top one says %+v, and none may have written: %s", own, top.Usage, results)
	}
	w.replay("subagents", top)
	w.mentions("the tree", w.dispatch("tree", id), "\n  └ ", `subagent for "DEEP"`, "of it by subagents", run.Dollars(own)+" in all")
	if messages := get[[]run.Message](w, "spaces", top.SpaceID, "messages"); len(messages) != 2 {
		w.t.Errorf("subagents spoke in the conversation: %+v", messages)
	}
}

func writersTakeTurns(w *world) {
	logs := w.family(w.submit("WRITERS"), 3)
	w.until(logs[1].ID, "the first to write", func(l run.Log) bool { return w.wrote(l.ID, "effects") })
	w.contains(w.log(logs[2].ID).WaitingFor, "its turn to write")
	w.openGate(logs[0])
	w.delivered(w.wait(logs[0].ID))
	w.expectEffects(logs[0].ID, "in", "out", "in", "out")
}

func ceilingBindsSubagents(w *world) {
	top := w.run("SPLURGE", "--budget", "1")
	for _, l := range w.family(top.ID, 2) {
		w.expect(l, run.Errored, run.Failed, run.BudgetExceeded)
	}
	if top.Tokens.Output > 150_000 {
		w.t.Errorf("the subagent went on past the ceiling: %+v", top.Usage)
	}
}

func pauseReachesSubagents(w *world) {
	parent, child := w.delegated()
	w.dispatch("pause", parent.ID)
	w.openGate(parent)
	w.until(parent.ID, "the pause", func(l run.Log) bool { return l.Paused })
	if !w.log(child.ID).Paused || strings.Contains(w.git(w.treeOf(parent.ID), "grep", "--untracked", "-h", "", "effects"), "after") {
		w.t.Error("the subagent went on in its parent's pause")
	}
	w.dispatch("resume", parent.ID)
	w.delivered(w.wait(parent.ID))
	w.expectEffects(parent.ID, "gate", "after")
}

func subagentAsksTheTerminal(w *world) {
	w.dispatch("policy", "set", "touch", "prompt")
	c := w.console("run", "--space", "asking", "ENTRUST")
	c.on("touch risky", "")
	c.on("Allow it?", "y\n")
	c.on("1 file changed", "")
	c.exits(0)
}

func endReachesSubagents(verb string) func(*world) {
	return func(w *world) {
		parent, child := w.delegated()
		if verb == "stop" {
			w.dispatch("stop", parent.ID)
		} else {
			w.operate(verb, parent)
		}
		w.expect(w.wait(parent.ID), run.Errored, run.Failed, "")
		w.expect(w.log(child.ID), run.Errored, run.Failed, "")
		w.replay("subagent-"+verb, child)
		w.expectEffects(parent.ID, "gate")
	}
}

// subagentOutlivesTheServer also keeps the parent silent for longer than its limit, which another run shows to have passed.
func (w *world) subagentOutlivesTheServer() {
	parent, child := w.delegated("--silence", "4s")
	w.restart(syscall.SIGKILL)
	w.expect(w.run("SCRIBE", "--silence", "5s"), run.Errored, run.Stalled, run.SilentRun)
	w.openGate(parent)
	w.contains(textOf(w.delivered(w.wait(parent.ID)), run.EventToolResult), "Report after the gate.")
	if after := w.family(parent.ID, 2)[1]; after.PID != child.PID {
		w.t.Errorf("the subagent did not go on as it was: %+v", after)
	}
	w.expectEffects(parent.ID, "gate", "after")
}
