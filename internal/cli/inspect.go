package cli

import (
	"cmp"
	"context"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) log(ctx context.Context, runID string) (run.Log, error) {
	a.api.AwaitStart(ctx)
	return client.Get[run.Log](ctx, a.api, client.Route(nil, "runs", runID))
}

func filterFlags(cmd *cobra.Command, f *api.Filter) {
	cmd.Flags().StringVar((*string)(&f.Family), "family", "", "only this error family")
	cmd.Flags().StringVar(&f.Agent, "agent", "", "only this agent's runs")
	cmd.Flags().StringVar(&f.Space, "space", "", "only this space's runs")
	cmd.Flags().Var(duration{&f.Since}, "since", "only runs of the last while, such as 2h or 7d")
}

func (a *app) lsCommand() *cobra.Command {
	var filter api.Filter
	var limit int
	cmd := query(a, "ls", "List runs, newest first", func([]string) string {
		return client.Route(url.Values{
			"workspace": {a.workspace}, "status": {string(filter.Status)}, "family": {string(filter.Family)}, "agent": {filter.Agent},
			"space": {filter.Space}, "since": {filter.Since.String()}, "limit": {strconv.Itoa(limit)},
		}, "runs")
	}, func(logs []run.Log) {
		if len(logs) == 0 {
			a.err.line(plain, "No runs.")
			return
		}
		rows := [][]string{{"RUN", "OUTCOME", "AGENT", "SPACE", "AGE", "COST", "TASK"}}
		for _, l := range logs {
			task := l.Task
			if l.WaitingFor != "" {
				task = "(waits for " + l.WaitingFor + ") " + task
			}
			rows = append(rows, []string{run.ShortID(l.ID), l.Outcome(), l.AgentName, l.SpaceName, age(l.CreatedAt), cost(l.Usage), run.Headline(task, max(30, a.out.width-62))})
		}
		a.out.table(rows)
		if len(logs) == limit {
			a.err.line(dim, "These are the newest %d. --limit shows more.", limit)
		}
	})
	cmd.Flags().StringVar((*string)(&filter.Status), "status", "", "only pending, running, completed or error")
	cmd.Flags().IntVarP(&limit, "limit", "n", 100, "how many at most (default with --json: 10000)")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if cmd.Flags().Changed("json") && !cmd.Flags().Changed("limit") {
			limit = 10_000
		}
	}
	filterFlags(cmd, &filter)
	return cmd
}

func (a *app) promptCommand() *cobra.Command {
	return query(a, "prompt RUN", "Print what a run's agent was given", runRoute("prompt"), func(p run.Prompt) {
		a.out.line(plain, "%s\n\n%s", p.System, p.Opening)
	})
}

func (a *app) eventsCommand() *cobra.Command {
	stream, asJSON := client.Stream{Away: a.away}, false
	cmd := command("events RUN", "Print a run's events", func(ctx context.Context, args []string) error {
		l, err := a.log(ctx, args[0])
		if err != nil {
			return err
		}
		show := (&renderer{words: a.out, rest: a.out, verbose: true}).show
		if stream.RunID = l.ID; asJSON {
			show = jsonLines(a.Out)
		}
		if l.EventsExpired {
			a.err.line(yellow, "All but the last of this run's events have expired. What the agent said is still in `%s space messages`.", a.name)
		}
		defer a.out.endLine()
		return a.api.Events(ctx, stream, func(e run.Event) {
			if show(e); e.NextRunID != "" {
				a.err.line(dim, "The chain goes on as run %s.", run.ShortID(e.NextRunID))
			}
		})
	})
	streamFlags(cmd, &stream, &asJSON)
	return cmd
}

func (a *app) waitCommand() *cobra.Command {
	var asJSON bool
	cmd := command("wait RUN", "Wait for a run and its recoveries, and exit as `run` would", func(ctx context.Context, args []string) error {
		l, err := a.log(ctx, args[0])
		if err == nil {
			l, err = a.api.Result(ctx, l.ID, a.away)
		}
		switch {
		case err != nil:
			return err
		case asJSON:
			return cmp.Or(printJSON(a, l), statusOf(l))
		case l.Delivered:
			a.out.line(plain, "%s", l.Summary)
		}
		return a.report(l, true)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the last attempt's log as JSON")
	return cmd
}
