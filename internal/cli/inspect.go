package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/run"
)

func (a *app) log(ctx context.Context, runID string) (run.Log, error) {
	a.api.AwaitStart(ctx)
	return client.Get[run.Log](ctx, a.api, client.Route(nil, "runs", runID))
}

// query makes a command that reads one route, and prints the answer for people or, with --json, as it is.
func query[T any](a *app, use, short string, route func(args []string) string, show func(T)) *cobra.Command {
	var asJSON bool
	cmd := command(use, short, func(ctx context.Context, args []string) error {
		answer, err := client.Get[T](ctx, a.api, route(args))
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(a, answer)
		}
		show(answer)
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func runRoute(rest ...string) func([]string) string {
	return func(args []string) string { return client.Route(nil, append([]string{"runs", args[0]}, rest...)...) }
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

func age(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", int(max(0, d.Seconds())))
	case d < time.Hour:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", int(d.Hours()))
	default:
		return fmt.Sprintf("%dd", int(d.Hours()/24))
	}
}

func (a *app) showCommand() *cobra.Command {
	return query(a, "show RUN", "Print a run's log, with the cause and the remedy if it failed", runRoute(), func(l run.Log) {
		summary := "Summary"
		if l.Closed() && !l.Delivered {
			summary = "Cause"
		}
		var work, denied []string
		for _, repo := range l.Repos {
			changed, _ := changes(repo)
			work = append(work, fmt.Sprintf("%s: %s, %s..%s", repo.Name, changed, run.ShortID(repo.Base), run.ShortID(repo.Head)))
		}
		for _, action := range l.DeniedActions {
			denied = append(denied, action.Tool+" "+action.Detail+"\n  "+action.Reason)
		}
		a.out.table(slices.DeleteFunc([][]string{
			{"Run", l.ID},
			{"Outcome", fmt.Sprintf("%s (%s)", l.Outcome(), listed(string(l.Status), string(l.Liveness), string(l.ErrorFamily), l.ErrorCode))},
			{"Waiting for", l.WaitingFor}, {summary, l.Summary}, {"Remedy", l.Remedy}, {"Task", l.Task},
			{"Agent", listed(l.AgentName, string(l.Adapter), strings.Join(l.Command, " "), string(l.Model), string(l.Mode)+" mode")},
			{"Space", l.SpaceName},
			{"Woken by", listed(string(l.WakeReason), labelled("from", l.RequestedBy), labelled("goal", run.ShortID(l.GoalID)), labelled("ticket", l.TicketID), labelled("pipeline run", l.PipelineRunID))},
			{"Lineage", listed(attemptOf(l), labelled("subagent of", run.ShortID(l.SpawnedBy)), labelled("after", run.ShortID(l.ParentRunID)), labelled("recovered as", run.ShortID(l.NextRunID)), labelled("retried as", run.ShortID(l.RetriedAs)), labelled("followed by", run.ShortID(l.FollowedBy)))},
			{"Time", fmt.Sprintf("%s, for %s", l.CreatedAt.Local().Format(time.DateTime), elapsed(l))},
			{"Cost", listed(cost(l.Usage)+" for "+tokens(l.Tokens), subagentCost(l))}, {"Key", l.CredentialSource},
			{"Work", strings.Join(work, "\n")}, {"Not saved", l.SaveError}, {"Denied", strings.Join(denied, "\n")}, {"Result", deliverables(l.Deliverables)},
			{"Host", listed(l.Host, labelled("sandbox", l.Sandbox), labelled("worktree", l.WorktreeBackend))},
			{"Workflow", l.WorkflowID}, {"Journal", l.LogPath},
		}, func(row []string) bool { return row[1] == "" }))
	})
}

func listed(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value
}

func attemptOf(l run.Log) string {
	if l.Attempt == 0 {
		return ""
	}
	return fmt.Sprint("attempt ", l.Attempt)
}

func subagentCost(l run.Log) string {
	if l.SubagentCostMicros == 0 {
		return ""
	}
	return run.Dollars(l.SubagentCostMicros) + " of it by subagents"
}

func (a *app) treeCommand() *cobra.Command {
	return query(a, "tree RUN", "Show a run among its recoveries, retries and subagents", runRoute("lineage"), func(lineage []run.Log) {
		var total run.Usage
		depths := map[string]int{"": -1}
		for _, l := range lineage {
			depth, branch, kind := depths[cmp.Or(l.ParentRunID, l.SpawnedBy)]+1, "", ""
			if depths[l.ID] = depth; depth > 0 {
				branch = strings.Repeat("  ", depth-1) + "└ "
			}
			switch {
			case l.SpawnedBy != "":
				kind = "subagent for " + strconv.Quote(run.Headline(l.Task, 30))
			case depth > 0 && l.ChainID == l.ID:
				kind = "retried by " + l.RequestedBy
			}
			if l.SpawnedBy == "" {
				total = total.Add(l.Usage)
			}
			mark, look := lookOf(l)
			a.out.line(look, "%s%s %s  %s  %s", branch, mark, run.ShortID(l.ID),
				listed(attemptOf(l), kind, l.Outcome(), cost(l.Usage), subagentCost(l)), run.Headline(cmp.Or(l.Summary, l.WaitingFor), 70))
		}
		a.out.line(dim, "%s in all, for: %s", cost(total), lineage[0].Task)
	})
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
