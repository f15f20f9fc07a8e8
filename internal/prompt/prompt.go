// Package prompt writes what an agent is told at launch. It does no I/O.
package prompt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/run"
)

// Input is all that a prompt is made from.
type Input struct {
	Run run.Run
	// Dir is the working directory.
	Dir   string
	Repos []Repo
	// Shell says whether the agent can run commands, and Offline that they have no network.
	Shell, Offline bool
	// History is what the agent's session has not seen, oldest first.
	History []run.Message
	// Task is the message to act on. It is nil when an earlier attempt already took it.
	Task *run.Message
}

// Repo is one worktree.
type Repo struct {
	Path string
	// Guide is the text of the repo's own instructions for agents, from the file GuideName.
	GuideName, Guide string
}

// Build returns the prompt. Its System part depends on nothing that is particular to one run.
func Build(in Input) run.Prompt {
	return run.Prompt{
		System: join(
			section("Identity", identity(in.Run)),
			section("Tools", catalogue(in.Run)),
			section("Workspace layout", layout(in)),
			section("How to work", contract(in)),
		),
		Opening: join(
			section("Wake context", wake(in.Run)),
			section("Mode", mode(in)),
			section("Conversation so far", Window(in.History)),
			section("Earlier attempt", in.Run.ContinuationSummary),
			section("Task", task(in.Task)),
		),
	}
}

func section(title, body string) string {
	if body == "" {
		return ""
	}
	return "# " + title + "\n\n" + body
}

func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func identity(r run.Run) string {
	return fmt.Sprintf("You are %s, a coding agent run by Dispatch.\nAgent id: %s\nWorkspace id: %s\n"+
		"Where a workspace-scoped tool asks for an agent or a workspace, pass these exact UUIDs.", r.AgentName, r.AgentID, r.WorkspaceID)
}

var purposes = map[string]string{
	run.ToolGetMessages:          "reads older messages of this conversation",
	run.ToolAskUser:              "asks the human a question, when you cannot go on without the answer",
	run.ToolSubmitPlan:           "hands over your plan",
	run.ToolAddReviewFinding:     "records one finding of your review",
	run.ToolProposeOrchestration: "hands over your proposal",
	run.ToolSubmitOutput:         "hands a structured result to the pipeline that started you",
}

func catalogue(r run.Run) string {
	lines := []string{"Files and code are read with your own tools. Dispatch adds these:"}
	for _, tool := range r.ServerTools() {
		lines = append(lines, fmt.Sprintf("- `%s` %s.", tool, purposes[tool]))
	}
	return strings.Join(lines, "\n")
}

func layout(in Input) string {
	parts := []string{"Your working directory is " + in.Dir + "." + when(len(in.Repos) == 0, " It holds no repository.")}
	for _, repo := range in.Repos {
		parts = append(parts, repo.Path+" is your own copy of a git repository. Nothing that you do there changes the original.")
		if repo.Guide != "" {
			parts = append(parts, fmt.Sprintf("Its %s says:\n<guide>\n%s\n</guide>", repo.GuideName, repo.Guide))
		}
	}
	return join(parts...)
}

func contract(in Input) string {
	profile := in.Run.Mode.Profile()
	return join(
		profile.Procedure,
		"You work unattended: decide what you reasonably can by yourself, and never claim a result that you have not checked.",
		when(in.Shell && in.Offline, "Commands run in a sandbox with no network."),
		when(!profile.ReadOnly, "Your commits and uncommitted changes are saved when you stop, and the human fetches them. "+
			"Your git identity is already set: leave it as it is."+coAuthor(in.Run.Terms.CoAuthor)),
	)
}

func coAuthor(human *run.GitIdentity) string {
	if human == nil {
		return ""
	}
	return " End every commit message with this trailer, which is also in $DISPATCH_GIT_COAUTHOR:\n\n" + human.Trailer()
}

func wake(r run.Run) string {
	lines := []string{"Reason: " + string(r.WakeReason)}
	for _, field := range [][2]string{
		{"Requested by", r.RequestedBy}, {"Run", r.ID}, {"Space", r.SpaceID},
		{"Message", r.MessageID}, {"Ticket", r.TicketID}, {"Pipeline run", r.PipelineRunID},
	} {
		if field[1] != "" {
			lines = append(lines, field[0]+": "+field[1])
		}
	}
	return strings.Join(lines, "\n")
}

func mode(in Input) string {
	r := in.Run
	text := fmt.Sprintf("You are in %s mode. ", r.Mode) +
		cmp.Or(when(r.Mode.Profile().ReadOnly, "The files are read-only."), "You may change the files.") +
		when(!in.Shell, " You cannot run commands.")
	for _, tool := range r.RequiredTools() {
		text += fmt.Sprintf(" You must call `%s` before you stop: nothing else counts as delivering.", tool)
	}
	return text
}

func task(m *run.Message) string {
	if m == nil {
		return "Go on from where the earlier attempt stopped. Do not repeat what is already done."
	}
	return m.Text
}
