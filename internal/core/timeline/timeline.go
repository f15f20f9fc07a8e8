// Package timeline makes a run's steps from its events and its checkpoints, and compares those of a replay with the original's. It does no I/O.
package timeline

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

// Timeline is a run's steps. Give it each event in order, and then the checkpoints.
type Timeline struct {
	Steps []run.ToolStep
	// SteerSteps has, for each message that steered the agent, how many tool calls it had made by then.
	SteerSteps  []int
	checkpoints []run.Checkpoint
	// open has the index of each step that has no result yet, by its call's id.
	open map[string]int
	// unspent is what the model calls since the last step have cost.
	unspent int64
}

// outsideCommand matches the arguments of a call that publishes something.
var outsideCommand = regexp.MustCompile(`\bgit\b[^;&|"]*\bpush\b|\bgh (pr|issue|release) (create|merge|comment|close|edit)|\b(npm|cargo) publish`)

// outsideTools are those of the gateway's tools that change something beyond their run.
var outsideTools = []string{run.ToolCreatePullRequest, run.ToolCreateTicket, run.ToolUpdateTicket, run.ToolScheduleFollowUp, run.ToolRemember}

// Add takes in the run's next event.
func (t *Timeline) Add(event run.Event) {
	switch {
	case event.Type == run.EventToolCall:
		t.addCall(event)
	case event.Type == run.EventToolResult && !event.Partial:
		if i, found := t.open[event.ID]; found && event.Code != "interrupted" {
			t.Steps[i].EndSeq = event.Seq
			t.Steps[i].Failed = event.IsError
		}
		delete(t.open, event.ID)
	case event.Type == run.EventUsage && event.Usage != nil:
		t.unspent += event.CostMicros
	case event.Code == run.CodeSteer:
		t.SteerSteps = append(t.SteerSteps, len(t.Steps))
	case event.Code == run.CodeHeldBack && len(t.Steps) > 0:
		t.Steps[len(t.Steps)-1].HeldBack = true
	case event.Code == run.CodeMCPCall && len(t.Steps) > 0:
		t.Steps[len(t.Steps)-1].Outside = true
	}
}

func (t *Timeline) addCall(event run.Event) {
	if t.open == nil {
		t.open = map[string]int{}
	}
	t.open[event.ID] = len(t.Steps)
	_, _, isMCP := run.SplitMCPTool(event.Name)
	t.Steps = append(t.Steps, run.ToolStep{
		Step:       len(t.Steps) + 1,
		Tool:       run.Headline(event.Name, 100),
		Input:      transcript.Describe(event.Arguments, 400),
		Time:       event.Time,
		CallID:     event.ID,
		Outside:    isMCP || slices.Contains(outsideTools, event.Name) || outsideCommand.Match(event.Arguments),
		CostMicros: t.unspent,
	})
	t.unspent = 0
}

// SetCheckpoints gives each step the changes and the trees of its checkpoint, which come in their order.
func (t *Timeline) SetCheckpoints(checkpoints []run.Checkpoint) {
	t.checkpoints = checkpoints
	for _, checkpoint := range checkpoints {
		if checkpoint.Step > 0 && checkpoint.Step <= len(t.Steps) {
			t.Steps[checkpoint.Step-1].Add(checkpoint.Changes)
		}
	}
	for i := range t.Steps {
		checkpoint, found := t.lastThrough(i + 1)
		t.Steps[i].Trees = checkpoint.Trees
		t.Steps[i].Input = withShortPaths(t.Steps[i].Input, checkpoint)
		t.Steps[i].NoCheckpoint = checkpoint.Problem
		if !found {
			t.Steps[i].NoCheckpoint = "the run is older than checkpoints are, or its own have expired or were deleted"
		}
	}
}

func (t *Timeline) lastThrough(step int) (run.Checkpoint, bool) {
	after := sort.Search(len(t.checkpoints), func(i int) bool { return t.checkpoints[i].Step > step })
	if after == 0 {
		return run.Checkpoint{}, false
	}
	return t.checkpoints[after-1], true
}

// After returns the checkpoint that has the files as they were just after a step, or a refusal that says why there is none.
func (t *Timeline) After(r run.Log, step int) (run.Checkpoint, error) {
	id := run.ShortID(r.ID)
	checkpoint, found := t.lastThrough(step)
	switch {
	case r.EventsExpired:
		return checkpoint, run.Invalidf("the steps of run %s have expired with its events", id)
	case len(t.Steps) == 0:
		return checkpoint, run.Invalidf("run %s has made no tool call, so it has no steps", id)
	case step < 0 || step > len(t.Steps):
		return checkpoint, run.Invalidf("run %s has no step %d: `dispatch steps %[1]s` lists its %[3]d", id, step, len(t.Steps))
	case !found:
		return checkpoint, run.Invalidf("run %s has no checkpoints there: it is older than they are, they have expired or were deleted, or it is a subagent that only read", id)
	case checkpoint.Problem != "":
		return checkpoint, run.Invalidf("step %d of run %s has no checkpoint, so choose another: %s", step, id, checkpoint.Problem)
	case step > 0 && t.Steps[step-1].EndSeq == 0 && !r.Closed():
		return checkpoint, run.Invalidf("step %d of run %s is still at work: wait, or choose an earlier one", step, id)
	}
	return checkpoint, nil
}

// States lists the steps after which the files differ from those before, starting with 0.
func (t *Timeline) States() []int {
	var steps []int
	for _, checkpoint := range t.checkpoints {
		if last, _ := t.lastThrough(checkpoint.Step); last.Problem == "" {
			steps = append(steps, checkpoint.Step)
		}
	}
	return slices.Compact(steps)
}

// Irreversible says what a fork from a step does not take back.
func (t *Timeline) Irreversible(step int) []string {
	warnings := []string{"Ignored files and the services' data are not in a checkpoint, so the fork makes its own."}
	var later []string
	for _, s := range t.Steps[step:] {
		if s.Outside && !s.Failed {
			later = append(later, fmt.Sprintf("step %d (%s %s)", s.Step, s.Tool, run.Headline(s.Input, 40)))
		}
	}
	if len(later) > 0 {
		warnings = append(warnings, run.Headline("What later steps did outside the sandbox stays done: "+strings.Join(later, ", ")+".", 1000))
	}
	return warnings
}

// Compare returns how a replay's steps differ from those of its original. With liveFrom, only the steps before that one count.
// finished says that the replay's agent ended its last turn by itself, and ending is how the replay ended.
func Compare(original run.Take, replay []run.ToolStep, liveFrom int, finished bool, ending string) run.Comparison {
	comparison := run.Comparison{Of: original.ID}
	diverge := func(step int, format string, args ...any) run.Comparison {
		comparison.Divergence = &run.Divergence{Step: step, Reason: fmt.Sprintf(format, args...)}
		return comparison
	}
	for i, want := range original.Steps {
		if want.Step == liveFrom {
			return comparison
		}
		if i == len(replay) {
			return diverge(want.Step, "the replay ended before it: %s", ending)
		}
		if reason := difference(want, replay[i]); reason != "" {
			return diverge(want.Step, "%s", reason)
		}
		if replay[i].HeldBack {
			comparison.HeldBack = append(comparison.HeldBack, want.Step)
		}
		if want.EndSeq == 0 {
			comparison.CutShort = append(comparison.CutShort, want.Step)
		} else {
			comparison.Compared++
		}
	}
	next := len(original.Steps) + 1
	switch {
	case liveFrom > 0:
		return comparison
	case len(replay) >= next && original.Finished:
		return diverge(next, "the original had ended, and the replay called %s", replay[next-1].Tool)
	case original.Finished && !finished:
		return diverge(next, "the original finished after its last step, and the replay did not: %s", ending)
	}
	return comparison
}

// difference says how a replayed step differs from the original, or returns "".
func difference(want, got run.ToolStep) string {
	outcomes := map[bool]string{true: "failed", false: "succeeded"}
	switch {
	case got.Tool != want.Tool:
		return fmt.Sprintf("the original called %s, and the replay %s", want.Tool, got.Tool)
	case want.EndSeq == 0:
		return "" // The original was cut off in the middle of this step.
	case got.EndSeq == 0:
		return got.Tool + " never returned in the replay"
	case got.Failed != want.Failed && !got.HeldBack:
		return fmt.Sprintf("%s %s in the original, and %s in the replay", want.Tool, outcomes[want.Failed], outcomes[got.Failed])
	case want.Trees == nil:
		return ""
	case got.Trees == nil:
		return "the replay's files could not be recorded: " + got.NoCheckpoint
	case !maps.Equal(got.Trees, want.Trees):
		return fmt.Sprintf("the files differ after %s%s", want.Tool, differingFiles(want.Changes, got.Changes))
	}
	return ""
}

// differingFiles names the files that two steps did not change in the same way, as the end of a sentence.
func differingFiles(a, b run.Changes) string {
	var names []string
	for _, name := range slices.Concat(a.Files, b.Files) {
		if a.Versions[name] != b.Versions[name] && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ": " + run.Headline(strings.Join(names, ", "), 200)
}

// withShortPaths makes the paths in a text start at the agent's working directory.
func withShortPaths(text string, checkpoint run.Checkpoint) string {
	if checkpoint.Root == "" {
		return text
	}
	dir := checkpoint.Root + "/work/"
	if len(checkpoint.Trees) == 1 {
		dir += slices.Collect(maps.Keys(checkpoint.Trees))[0] + "/"
	}
	return strings.ReplaceAll(text, dir, "")
}

// ChainLength returns how many checkpoints with content there are up to and including one of them.
func (t *Timeline) ChainLength(through run.Checkpoint) int {
	length := 0
	for _, checkpoint := range t.checkpoints {
		if checkpoint.Seq <= through.Seq && checkpoint.Problem == "" {
			length++
		}
	}
	return length
}
