// Package prompt writes what an agent is told at launch. It does no I/O.
package prompt

import (
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Input is all that a prompt is made from.
type Input struct {
	Run       run.Run
	Agent     team.Agent
	Workspace team.Workspace
	// Team is the workspace's other agents.
	Team []team.Agent

	// Dir is the working directory.
	Dir   string
	Repos []Repo
	// Shell says whether the agent can run commands, and Sandboxed that they are confined.
	Shell, Sandboxed bool

	Memories []team.Memory
	// Digest is the summary of the oldest part of the conversation, and Recalled are older messages that bear on the task.
	Digest   string
	Recalled []run.Message
	// History is what the agent's session has not seen, oldest first.
	History []run.Message
	// Task is the message to act on. It is nil when the session took it in an earlier attempt.
	Task *run.Message
	// Situation is what Dispatch itself has to say about this run, such as a merge that it left unfinished.
	Situation string
}

// Repo is one worktree.
type Repo struct {
	Path string
	// Origin is set when the repo has an upstream to fetch from and push to.
	Origin bool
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
			section("Instructions", in.Agent.SystemPrompt),
			section("Persona", persona(in.Agent)),
			section("Team", teamSection(in)),
			section("Skills", skills(in)),
			section("How to work", contract(in)),
		),
		Opening: join(
			section("Wake context", join(wake(in.Run), in.Situation)),
			section("Who is here", company(in)),
			section("Mode", mode(in)),
			section("Memory", memory(in.Memories)),
			section("Summary of the earlier conversation", digest(in.Digest)),
			section("Older messages that may matter", recalled(in.Recalled)),
			section("Conversation so far", Window(in.History)),
			section("Earlier attempt", in.Run.ContinuationSummary),
			section("Task", task(in.Task)),
		),
	}
}

func section(title, body string) string {
	return when(body != "", "# "+title+"\n\n"+body)
}

func join(parts ...string) string { return joinWith("\n\n", parts) }

func lines(parts ...string) string { return joinWith("\n", parts) }

func joinWith(separator string, parts []string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// labelled is empty when the value is.
func labelled(label, value string) string { return when(value != "", label+value) }
