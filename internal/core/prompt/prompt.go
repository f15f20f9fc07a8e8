// Package prompt builds the system prompt and the opening message that an agent gets at launch. It does no I/O.
package prompt

import (
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Input is everything that a prompt is built from.
type Input struct {
	Run       run.Run
	Agent     team.Agent
	Workspace team.Workspace
	// Team is the workspace's other agents.
	Team []team.Agent

	// Dir is the working directory.
	Dir   string
	Repos []Repo
	// Shell is set if the agent can run commands, and Sandboxed if those run in a sandbox.
	Shell, Sandboxed bool

	// Environment is what the sandbox has. ServiceLogs is the folder of its services' logs.
	Environment environment.Environment
	ServiceLogs string
	// Attachments is the folder of the files that came with the space's messages. It is empty if none did.
	Attachments string

	Memories []team.Memory
	// Digest is the summary of the oldest part of the conversation.
	Digest string
	// Recalled holds older messages that a search found relevant to the task.
	Recalled []run.Message
	// History holds the messages that the agent's session has not seen, oldest first.
	History []run.Message
	// Task is the message to act on. It is nil if the session already received it in an earlier attempt.
	Task *run.Message
	// Situation is a note from Dispatch about the state of this run, such as a merge that was left unfinished.
	Situation string
}

// Repo is one worktree.
type Repo struct {
	Path string
	// Origin is set when the repo has an upstream to fetch from and push to.
	Origin bool
	// Instructions are the repo's own, for agents.
	Instructions []agentsetup.Instruction
}

// Build returns the prompt. The System part holds nothing that is specific to one run, so it stays the same from run to run.
func Build(in Input) run.Prompt {
	return run.Prompt{
		System: join(
			section("Identity", identity(in.Run)),
			section("Tools", toolList(in.Run)),
			section("Workspace layout", layout(in)),
			section("Environment", environmentSection(in)),
			section("Instructions", in.Agent.SystemPrompt),
			section("Persona", persona(in.Agent)),
			section("Team", teamSection(in)),
			section("Skills", skills(in)),
			section("How to work", workingRules(in)),
		),
		Opening: join(
			section("Wake context", join(wakeContext(in.Run), in.Situation)),
			section("Who is here", participants(in)),
			section("Mode", mode(in)),
			section("Surroundings", surroundings(in)),
			section("Memory", memory(in.Memories)),
			section("Summary of the earlier conversation", digest(in.Digest)),
			section("Older messages that may matter", recalled(in.Recalled)),
			section("Conversation so far", Window(in.History)),
			section("Earlier attempt", in.Run.ContinuationSummary),
			section("Task", task(in)),
		),
	}
}

// section returns a Markdown section, or "" if the body is empty.
func section(title, body string) string {
	return when(body != "", "# "+title+"\n\n"+body)
}

// join joins the parts that are not empty as paragraphs.
func join(parts ...string) string { return joinWith("\n\n", parts) }

// lines joins the parts that are not empty as lines.
func lines(parts ...string) string { return joinWith("\n", parts) }

func joinWith(separator string, parts []string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// when returns text if the condition holds, and "" otherwise.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// labelled returns the label followed by the value, or "" if the value is empty.
func labelled(label, value string) string { return when(value != "", label+value) }
