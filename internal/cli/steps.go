package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) stepsCommand() *cobra.Command {
	return queryCommand(a, "steps [RUN]", "List a run's tool calls, with what each changed and cost", runArgRoute("steps"), a.printSteps)
}

func (a *app) printSteps(steps []run.ToolStep) {
	row := func(step run.ToolStep) []string {
		tool := step.Tool
		if step.Failed {
			tool += " ✗"
		} else if step.EndSeq == 0 {
			tool += " (no result)"
		}
		cost := formatCost(run.Usage{CostMicros: step.CostMicros})
		return []string{strconv.Itoa(step.Step), run.Headline(tool, 24), describeChanges(step), cost, run.Headline(step.Input, max(20, a.stdout.width-60))}
	}
	tablePrinter(a, "The run has made no tool call.", []string{"STEP", "TOOL", "CHANGED", "COST", "INPUT"}, row)(steps)
	if i := slices.IndexFunc(steps, func(step run.ToolStep) bool { return step.NoCheckpoint != "" }); i >= 0 {
		a.warnf("Steps marked ? have no checkpoint: %s.", steps[i].NoCheckpoint)
	}
}

func describeChanges(step run.ToolStep) string {
	var parts []string
	if step.NoCheckpoint != "" {
		return "?"
	}
	if step.FilesChanged > 0 {
		parts = append(parts, fmt.Sprintf("%s +%d -%d", plural(step.FilesChanged, "file"), step.Insertions, step.Deletions))
	}
	if step.Head != "" {
		parts = append(parts, fmt.Sprintf("HEAD %.7s", step.Head))
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}
