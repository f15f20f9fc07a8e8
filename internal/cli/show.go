package cli

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) showCommand() *cobra.Command {
	var cmd *cobra.Command
	show := func(log run.Log) { a.printRun(log, a.unreadMessages(cmd.Context(), log)) }
	cmd = queryCommand(a, "show [RUN]", "Print a run's log, with the cause and the remedy if it failed", runArgRoute(), show)
	return cmd
}

// unreadMessages returns the messages to a run that its agent has not got: those that still wait for it, and those that
// were held when it ended. It looks among the space's last hundred, and finds none if the space is gone.
func (a *app) unreadMessages(ctx context.Context, log run.Log) []run.Message {
	if log.Closed() && log.HeldMessages == 0 {
		return nil
	}
	route := client.Route(url.Values{"workspace": {log.WorkspaceID}}, "spaces", log.SpaceID, "messages")
	return slices.DeleteFunc(quickly[[]run.Message](ctx, a, route), func(message run.Message) bool {
		unread := message.Held || (message.Queued && message.ID != log.MessageID)
		return message.ChainID != log.ChainID || !unread
	})
}

// formatUnread returns a line for each unread message, and says what becomes of them.
func formatUnread(log run.Log, unread []run.Message) string {
	var lines []string
	for _, message := range unread {
		lines = append(lines, message.Author+": "+run.Headline(message.Text, 300))
	}
	if log.HeldMessages > 0 {
		lines = append(lines, "The agent did not get "+plural(log.HeldMessages, "message")+", which the space's next run gets.")
	}
	return strings.Join(lines, "\n")
}

func (a *app) printRun(log run.Log, unread []run.Message) {
	unreadLabel := "Queued"
	if log.HeldMessages > 0 {
		unreadLabel = "Held"
	}
	summaryLabel := "Summary"
	if log.Closed() && !log.Delivered {
		summaryLabel = "Cause"
	}
	a.printFields([]field{
		{"Run", log.ID},
		{"Outcome", fmt.Sprintf("%s (%s)", log.Outcome(), commaList(formatVerdict(log.Verdict), labelled("code", log.ErrorCode)))},
		{"Waiting for", log.WaitingFor},
		{summaryLabel, log.Summary},
		{"Remedy", log.Remedy},
		{"Task", log.Task},
		{unreadLabel, formatUnread(log, unread)},
		{"Agent", commaList(log.AgentName, string(log.Adapter), strings.Join(log.Command, " "), string(log.Model), labelled("effort", string(log.Effort)), string(log.Mode)+" mode")},
		{"Fallbacks", formatFallbacks(log.Fallbacks)},
		{"Warnings", strings.Join(log.Warnings, "\n")},
		{"Not honoured", strings.Join(log.Notices, "\n")},
		{"Services", formatServices(log.Services)},
		{"Attached", formatAttachments(log.Attachments)},
		{"Space", log.SpaceName},
		{"Woken by", formatWakeReason(log)},
		{"Lineage", formatLineage(log)},
		{"Time", fmt.Sprintf("%s, for %s", formatTime(log.CreatedAt), elapsed(log))},
		{"Cost", commaList(formatCost(log.Usage)+" for "+formatTokens(log.Tokens), formatSubagentCost(log))},
		{"Served by", formatShares(log)},
		{"Key", log.CredentialSource},
		{"Work", formatWork(log)},
		{"Check", formatCheck(log)},
		{"Landed", formatLandings(log.Landed)},
		{"Not saved", log.SaveError},
		{"Left out", strings.Join(run.LeftOutLines(log.Repos, len(log.Repos)*run.MaxOmissions), "\n")},
		{"Denied", formatDeniedActions(log)},
		{"Result", formatDeliverables(log.Deliverables)},
		{"Resources", formatResources(log)},
		{"Host", commaList(log.Host, labelled("sandbox", log.Sandbox), labelled("worktree", log.WorktreeBackend))},
		{"Workflow", log.WorkflowID},
		{"Trace", log.TraceID},
		{"Journal", log.LogPath},
	})
}

func formatFallbacks(fallbacks []run.Fallback) string {
	var names []string
	for _, fallback := range fallbacks {
		names = append(names, string(fallback))
	}
	return commaList(names...)
}

// formatShares returns a line for each model that served the run, and then one for each move between them.
func formatShares(log run.Log) string {
	var lines []string
	for _, share := range log.ServedBy {
		lines = append(lines, share.String())
	}
	for _, failover := range log.Failovers {
		lines = append(lines, formatTime(failover.Time)+": "+failover.Event().Text)
	}
	return strings.Join(lines, "\n")
}

func formatWakeReason(log run.Log) string {
	return commaList(
		string(log.WakeReason),
		labelled("from", log.RequestedBy),
		labelled("goal", run.ShortID(log.GoalID)),
		labelled("ticket", log.TicketID),
		labelled("pipeline run", log.PipelineRunID),
	)
}

func formatLineage(log run.Log) string {
	return commaList(
		formatAttempt(log),
		labelled("subagent of", run.ShortID(log.SpawnedBy)),
		log.Branching(),
		labelled("after", run.ShortID(log.ParentRunID)),
		labelled("recovered as", run.ShortID(log.NextRunID)),
		labelled("retried as", run.ShortID(log.RetriedAs)),
		labelled("followed by", run.ShortID(log.FollowedBy)),
	)
}

// formatWork returns a line for each repo, and one for each edit that a person made after the run.
func formatWork(log run.Log) string {
	var lines []string
	for _, repo := range log.Repos {
		lines = append(lines, fmt.Sprintf("%s: %s, %s..%s", repo.Name, formatChanges(repo), run.ShortID(repo.Base), run.ShortID(repo.Head)))
	}
	for i, edit := range log.Edits {
		madeBy := "hand"
		if edit.Sync != nil {
			madeBy = "a sync"
		}
		lines = append(lines, fmt.Sprintf("with edit %d, made by %s %s ago: %s", i+1, madeBy, formatAge(edit.Time), formatChanges(edit.Repos...)))
	}
	return strings.Join(lines, "\n")
}

// formatCheck returns a check's result, the commits that it ran on, and the end of its output.
func formatCheck(log run.Log) string {
	if log.Check == nil {
		return log.Verification()
	}
	lines := []string{log.Check.String()}
	for _, repo := range slices.Sorted(maps.Keys(log.Check.Commits)) {
		lines = append(lines, repo+" at "+run.ShortID(log.Check.Commits[repo]))
	}
	if !log.Check.Passed {
		lines = append(lines, log.Check.Output)
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

func formatLandings(landings []run.Landing) string {
	var lines []string
	for _, landing := range landings {
		where := "uncommitted"
		if landing.Commit != "" {
			where = "on " + landing.Branch + " as " + run.ShortID(landing.Commit)
		}
		lines = append(lines, fmt.Sprintf("%s: %s, by %s, %s ago", landing.Repo, where, landing.By, formatAge(landing.Time)))
	}
	return strings.Join(lines, "\n")
}

func formatDeniedActions(log run.Log) string {
	var lines []string
	for _, action := range log.DeniedActions {
		lines = append(lines, action.Tool+" "+action.Detail+"\n  "+action.Reason)
	}
	return strings.Join(lines, "\n")
}

// formatResources returns a run's memory limit, and its peak memory and CPU time once they are known.
func formatResources(log run.Log) string {
	var limit string
	if log.Limits.Memory > 0 {
		limit = "memory limit " + log.Limits.Memory.String()
	}
	if log.PeakMemoryBytes == 0 {
		return limit
	}
	cpu := time.Duration(log.CPUMillis) * time.Millisecond
	return commaList(fmt.Sprintf("peak memory %s, CPU time %s", run.Size(log.PeakMemoryBytes), cpu), limit)
}

func formatServices(services []run.Service) string {
	var names []string
	for _, service := range services {
		names = append(names, service.String())
	}
	return commaList(names...)
}

func formatAttachments(attachments []run.Attachment) string {
	var names []string
	for _, attachment := range attachments {
		names = append(names, fmt.Sprintf("%s (%s)", attachment.Name, run.Size(attachment.Size)))
	}
	return commaList(names...)
}
