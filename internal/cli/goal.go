package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func spentOf(micros, budgetCents int64) string {
	return run.Dollars(micros) + " of " + run.Dollars(budgetCents*run.MicrosPerCent)
}

func (a *app) goalCommand() *cobra.Command {
	halt := func(verb, short string) *cobra.Command {
		return command(verb+" GOAL", short, func(ctx context.Context, args []string) error {
			g, err := client.Post[automation.Goal](ctx, a.api, a.route("goals", args[0], verb), struct{}{})
			if err == nil && g.RunID != "" {
				_, err = a.api.Result(ctx, g.RunID, a.away)
			}
			return a.done(err, "Goal %s is %s. Its work so far is saved.", run.ShortID(g.ID), g.Status)
		})
	}
	var limits api.GoalLimits
	var dollars float64
	resume := command("resume GOAL", "Take up a goal that was paused, reached a limit or failed", func(ctx context.Context, args []string) (err error) {
		if limits.BudgetCents, err = run.Cents(dollars); err != nil {
			return err
		}
		limits.Caller = a.caller()
		g, err := client.Post[automation.Goal](ctx, a.api, a.route("goals", args[0], "resume"), limits)
		return a.done(err, "Goal %[1]s goes on, with %[2]s spent. `%[3]s goal watch %[1]s` follows it.", run.ShortID(g.ID), spentOf(g.SpentMicros, g.BudgetCents), a.name)
	})
	resume.Flags().Float64Var(&dollars, "budget", 0, "its new budget in `dollars`, what it has spent included")
	resume.Flags().IntVar(&limits.MaxRuns, "max", 0, "its new limit of `runs`, those that it has had included")
	resume.Flags().Float64Var(&limits.Days, "days", 0, "how many `days` it has from now")
	cmd := parent("goal", "Follow and control autonomous work",
		query(a, "ls", "List the goals, newest first", a.listing("goals"),
			list(a, "No goals.", []string{"GOAL", "STATUS", "AGENT", "SPACE", "RUNS", "SPENT", "TEXT"}, func(g automation.Goal) []string {
				return []string{run.ShortID(g.ID), g.Outcome(), g.AgentName, g.SpaceName, fmt.Sprint(g.Segments), spentOf(g.SpentMicros, g.BudgetCents), run.Headline(g.Text, 50)}
			})),
		query(a, "show GOAL", "Print how a goal stands", a.byID("goals"), a.showGoal),
		command("watch GOAL", "Watch a goal's runs until it ends", func(ctx context.Context, args []string) error {
			g, err := client.Get[automation.Goal](ctx, a.api, a.route("goals", args[0]))
			if err != nil {
				return err
			}
			return a.watchGoal(ctx, g, watching{})
		}),
		halt("pause", "Stop a goal's run, and start no more until a resume"), resume, halt("cancel", "End a goal for good"),
	)
	cmd.Example = `  dispatch run '/goal make the importer stream its input --budget 20 --check "make test"'
  dispatch run '/loop tighten the README --max 3'`
	return cmd
}

func (a *app) showGoal(g automation.Goal) {
	runs, deadline := fmt.Sprint(g.Segments), ""
	if g.MaxRuns > 0 {
		runs += fmt.Sprint(" of ", g.MaxRuns)
	}
	if !g.Deadline.IsZero() {
		deadline = g.Deadline.Local().Format(time.DateTime)
	}
	a.fields(
		[]string{"Goal", g.ID}, []string{"Status", g.Outcome()}, []string{"Reason", g.Reason}, []string{"Text", g.Text}, []string{"Check", g.Check},
		[]string{"Agent", g.AgentName}, []string{"Space", g.SpaceName}, []string{"Spent", spentOf(g.SpentMicros, g.BudgetCents)},
		[]string{"Runs", listed(runs, labelled("the last is", run.ShortID(g.RunID)))}, []string{"Until", deadline}, []string{"Workflow", g.WorkflowID()},
	)
}

// watchGoal shows a goal's segments as they come. It exits with 0 if the goal is completed, 1 if it failed, and else 3.
func (a *app) watchGoal(ctx context.Context, g automation.Goal, how watching) error {
	id := run.ShortID(g.ID)
	if how.detach {
		a.out.line(plain, "%s", g.ID)
		return nil
	}
	w := a.watcher(how)
	defer w.close()
	w.quiet = true
	for shown := ""; g.Status == automation.Active; {
		if g.RunID != shown {
			shown = g.RunID
			l, err := a.log(ctx, shown)
			if err == nil {
				err = w.follow(ctx, l)
			}
			if errors.Is(err, exitInterrupted) {
				return err
			}
		}
		select {
		case <-w.interrupts:
			a.err.line(plain, "Detached. The goal goes on: `%[1]s goal watch %[2]s` or `%[1]s goal pause %[2]s`.", a.name, id)
			return exitInterrupted
		case <-time.After(100 * time.Millisecond):
		}
		err := client.Patiently(ctx, a.away, func() (err error) { g, err = client.Get[automation.Goal](ctx, a.api, a.route("goals", id)); return err })
		if err != nil {
			return err
		}
	}
	a.err.line(bold, "\nGoal %s: %s · %s · %s", id, g.Outcome(), plural(g.Segments, "run"), spentOf(g.SpentMicros, g.BudgetCents))
	a.err.line(plain, "%s", g.Reason)
	if g.Status != automation.Completed && g.RunID != "" {
		a.err.line(plain, "Its work so far: %s diff %s", a.name, run.ShortID(g.RunID))
	}
	switch g.Status {
	case automation.Completed:
		return a.done(nil, "Next: %[1]s diff %[2]s, then %[1]s fetch %[2]s", a.name, run.ShortID(g.RunID))
	case automation.Failed:
		a.err.line(plain, "Next: mend the cause, then %s goal resume %s", a.name, id)
		return exitFailed
	case automation.BudgetExhausted, automation.Paused:
		a.err.line(plain, "Next: %[1]s goal resume %[2]s%[3]s, or %[1]s goal cancel %[2]s", a.name, id, raiseLimit[g.LimitReached])
	}
	return exitNotDelivered
}

// raiseLimit is what a resume needs after each limit.
var raiseLimit = map[automation.GoalLimit]string{automation.BudgetLimit: " --budget DOLLARS", automation.RunsLimit: " --max RUNS", automation.DaysLimit: " --days N"}

func (a *app) costsCommand() *cobra.Command {
	var by string
	var since run.Duration
	cmd := query(a, "costs", "Sum what has been spent this month", func([]string) string {
		return a.routeWith(url.Values{"by": {by}, "since": {duration{&since}.String()}}, "costs")
	}, func(costs []run.Cost) {
		var total int64
		list(a, "Nothing has been spent.", []string{strings.ToUpper(by), "COST", "CALLS", "TOKENS IN", "TOKENS OUT"}, func(c run.Cost) []string {
			total += c.CostMicros
			return []string{cmp.Or(c.Group, "(none)"), run.Dollars(c.CostMicros), fmt.Sprint(c.Calls), fmt.Sprint(c.InputTokens), fmt.Sprint(c.OutputTokens)}
		})(costs)
		if len(costs) > 1 {
			a.err.line(dim, "%s in all.", run.Dollars(total))
		}
	})
	cmd.Flags().StringVar(&by, "by", "agent", "agent, space, model, pipeline or day")
	cmd.Flags().Var(duration{&since}, "since", "from the day (UTC) this long ago, such as 7d")
	return cmd
}
