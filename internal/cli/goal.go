package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) goalCommand() *cobra.Command {
	list := tablePrinter(a, "No goals.", []string{"GOAL", "STATUS", "AGENT", "SPACE", "RUNS", "SPENT", "TEXT"}, goalRow)
	cmd := parentCommand("goal", "Follow and control goals: tasks that take as many runs as they need",
		queryCommand(a, "ls", "List the goals, newest first", a.collectionRoute("goals"), list),
		queryCommand(a, "show GOAL", "Print a goal's state", a.recordRoute("goals"), a.printGoal),
		command("watch GOAL", "Watch a goal's runs until it ends", func(ctx context.Context, args []string) error {
			goal, err := client.Get[automation.Goal](ctx, a.api, a.route("goals", args[0]))
			if err != nil {
				return err
			}
			return a.watchGoal(ctx, goal, watchOptions{})
		}),
		a.goalStopCommand("pause", "Stop a goal's run, and start no more until a resume"),
		a.goalResumeCommand(),
		a.goalStopCommand("cancel", "End a goal for good"),
	)
	return cmd
}

// goalStopCommand makes `goal pause` or `goal cancel`. Both wait for the goal's run to end, so that its work is saved.
func (a *app) goalStopCommand(verb, short string) *cobra.Command {
	return command(verb+" GOAL", short, func(ctx context.Context, args []string) error {
		goal, err := client.Post[automation.Goal](ctx, a.api, a.route("goals", args[0], verb), struct{}{})
		if err != nil {
			return err
		}
		if goal.RunID != "" {
			if _, err := a.api.Result(ctx, goal.RunID, a.warnServerAway); err != nil {
				return err
			}
		}
		a.notef("Goal %s is %s. Its work so far is saved.", run.ShortID(goal.ID), goal.Status)
		return nil
	})
}

func (a *app) goalResumeCommand() *cobra.Command {
	var limits api.GoalLimits
	var dollars float64
	cmd := command("resume GOAL", "Take up a goal that was paused, reached a limit or failed", func(ctx context.Context, args []string) error {
		cents, err := run.Cents(dollars)
		if err != nil {
			return err
		}
		limits.BudgetCents = cents
		limits.Caller = a.caller()
		goal, err := client.Post[automation.Goal](ctx, a.api, a.route("goals", args[0], "resume"), limits)
		if err != nil {
			return err
		}
		a.notef("Goal %[1]s goes on, with %[2]s spent. `%[3]s goal watch %[1]s` follows it.",
			run.ShortID(goal.ID), formatSpend(goal.SpentMicros, goal.BudgetCents), a.program)
		return nil
	})
	cmd.Flags().Float64Var(&dollars, "budget", 0, "its new budget in `dollars`, including what it has spent")
	cmd.Flags().IntVar(&limits.MaxRuns, "max", 0, "its new limit of `runs`, including those that it has had")
	cmd.Flags().Float64Var(&limits.Days, "days", 0, "how many `days` it has from now")
	return cmd
}

func goalRow(goal automation.Goal) []string {
	return []string{
		run.ShortID(goal.ID), goal.Outcome(), goal.AgentName, goal.SpaceName, fmt.Sprint(goal.Segments),
		formatSpend(goal.SpentMicros, goal.BudgetCents), run.Headline(goal.Text, 50),
	}
}

func (a *app) printGoal(goal automation.Goal) {
	runs := fmt.Sprint(goal.Segments)
	if goal.MaxRuns > 0 {
		runs += fmt.Sprint(" of ", goal.MaxRuns)
	}
	deadline := ""
	if !goal.Deadline.IsZero() {
		deadline = formatTime(goal.Deadline)
	}
	a.printFields([]field{
		{"Goal", goal.ID},
		{"Status", goal.Outcome()},
		{"Reason", goal.Reason},
		{"Text", goal.Text},
		{"Check", goal.Check},
		{"Agent", goal.AgentName},
		{"Space", goal.SpaceName},
		{"Spent", formatSpend(goal.SpentMicros, goal.BudgetCents)},
		{"Runs", commaList(runs, labelled("the last is", run.ShortID(goal.RunID)))},
		{"Until", deadline},
		{"Workflow", goal.WorkflowID()},
	})
}

// watchGoal shows a goal's runs one after another for as long as it is active, and then reports how it stands.
// With --detach it only prints the goal's id.
func (a *app) watchGoal(ctx context.Context, goal automation.Goal, opts watchOptions) error {
	if opts.detach {
		a.resultf("%s", goal.ID)
		return nil
	}
	id := run.ShortID(goal.ID)
	w := a.newWatcher(opts)
	defer w.close()
	w.suggestNext = false

	shownRunID := ""
	for goal.Status == automation.Active {
		if goal.RunID != shownRunID {
			shownRunID = goal.RunID
			log, err := a.getRun(ctx, shownRunID)
			if err == nil {
				err = w.follow(ctx, log)
			}
			// The goal may go on after a run that failed, so only the user's interrupt ends the watch here.
			if errors.Is(err, exitInterrupted) {
				return err
			}
		}
		select {
		case <-w.interrupts:
			a.notef("Detached. The goal goes on: `%[1]s goal watch %[2]s` or `%[1]s goal pause %[2]s`.", a.program, id)
			return exitInterrupted
		case <-time.After(100 * time.Millisecond):
		}
		err := client.Patiently(ctx, a.warnServerAway, func() (err error) {
			goal, err = client.Get[automation.Goal](ctx, a.api, a.route("goals", id))
			return err
		})
		if err != nil {
			return err
		}
	}
	return a.reportGoal(goal)
}

// reportGoal prints how a goal that is no longer active stands, and returns the exit status for that:
// nil if it is completed, exitFailed if it failed, and otherwise exitNotDelivered.
func (a *app) reportGoal(goal automation.Goal) error {
	id := run.ShortID(goal.ID)
	a.stderr.line(bold, "\nGoal %s: %s · %s · %s", id, goal.Outcome(), plural(goal.Segments, "run"), formatSpend(goal.SpentMicros, goal.BudgetCents))
	a.notef("%s", goal.Reason)
	if goal.Status != automation.Completed && goal.RunID != "" {
		a.notef("Its work so far: %s diff %s", a.program, run.ShortID(goal.RunID))
	}
	switch goal.Status {
	case automation.Completed:
		a.notef("Next: %[1]s diff %[2]s, then %[1]s fetch %[2]s", a.program, run.ShortID(goal.RunID))
		return nil
	case automation.Failed:
		a.notef("Next: mend the cause, then %s goal resume %s", a.program, id)
		return exitFailed
	case automation.BudgetExhausted, automation.Paused:
		a.notef("Next: %[1]s goal resume %[2]s%[3]s, or %[1]s goal cancel %[2]s", a.program, id, flagToRaise[goal.LimitReached])
	}
	return exitNotDelivered
}

// flagToRaise gives the flag of `goal resume` that raises each limit.
var flagToRaise = map[automation.GoalLimit]string{
	automation.BudgetLimit: " --budget DOLLARS",
	automation.RunsLimit:   " --max RUNS",
	automation.DaysLimit:   " --days N",
}
