package e2e

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// limit has a tool take more memory than the run may have. The tool stops at that size by itself.
func (tr trial) limit() {
	l := tr.wait(tr.begin("CASE-limit", "--memory", "448M"))
	events := tr.delivered(l)
	if hits := withCode(events, run.CodeLimit); len(hits) != 1 || hits[0].Name != string(run.ResourceMemory) {
		tr.t.Errorf("the hits are %+v", hits)
	}
	tr.mentions("what the model read", string(tr.lastExchange(l.ID).Body), "went over its memory limit")
	tr.mentions("the log", tr.dispatch("show", l.ID), "peak memory", "CPU time", "memory limit 448 MiB")
}

func TestAnAgentThatPrintsWithoutEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `scenes: []`, serverEnv: []string{"DISPATCH_RUN_OUTPUT=1M", "DISPATCH_TOTAL_MEMORY=1G"}})
	l := w.run("work", "--acp", `sh -c "yes | head -c 20M; exec sleep 600"`)
	if l.Status != run.Errored || l.ErrorCode != run.CodeLimit || l.NextRunID != "" {
		t.Errorf("the run ended as %+v", l)
	}
	w.mentions("the cause", l.Summary, "output limit of 1 MiB")
	w.mentions("the refusal", w.try("run", "--memory", "2G", "work").stderr, "more than the 1 GiB")
}
