package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
)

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
		for i, edit := range l.Edits {
			changed, _ := changes(edit.Repos...)
			work = append(work, fmt.Sprintf("with edit %d, made by hand %s ago: %s", i+1, age(edit.Time), changed))
		}
		for _, action := range l.DeniedActions {
			denied = append(denied, action.Tool+" "+action.Detail+"\n  "+action.Reason)
		}
		a.fields([][]string{
			{"Run", l.ID},
			{"Outcome", fmt.Sprintf("%s (%s)", l.Outcome(), listed(verdict(l.Verdict), labelled("code", l.ErrorCode)))},
			{"Waiting for", l.WaitingFor}, {summary, l.Summary}, {"Remedy", l.Remedy}, {"Task", l.Task},
			{"Agent", listed(l.AgentName, string(l.Adapter), strings.Join(l.Command, " "), string(l.Model), string(l.Mode)+" mode")},
			{"Space", l.SpaceName},
			{"Woken by", listed(string(l.WakeReason), labelled("from", l.RequestedBy), labelled("goal", run.ShortID(l.GoalID)), labelled("ticket", l.TicketID), labelled("pipeline run", l.PipelineRunID))},
			{"Lineage", listed(attemptOf(l), labelled("subagent of", run.ShortID(l.SpawnedBy)), labelled("after", run.ShortID(l.ParentRunID)), labelled("recovered as", run.ShortID(l.NextRunID)), labelled("retried as", run.ShortID(l.RetriedAs)), labelled("followed by", run.ShortID(l.FollowedBy)))},
			{"Time", fmt.Sprintf("%s, for %s", l.CreatedAt.Local().Format(time.DateTime), elapsed(l))},
			{"Cost", listed(cost(l.Usage)+" for "+tokens(l.Tokens), subagentCost(l))}, {"Key", l.CredentialSource},
			{"Work", strings.Join(work, "\n")}, {"Not saved", l.SaveError},
			{"Left out", strings.Join(run.LeftOutLines(l.Repos, len(l.Repos)*run.MaxOmissions), "\n")},
			{"Denied", strings.Join(denied, "\n")}, {"Result", deliverables(l.Deliverables)},
			{"Resources", resourcesUsed(l)},
			{"Host", listed(l.Host, labelled("sandbox", l.Sandbox), labelled("worktree", l.WorktreeBackend))},
			{"Workflow", l.WorkflowID}, {"Journal", l.LogPath},
		}...)
	})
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
