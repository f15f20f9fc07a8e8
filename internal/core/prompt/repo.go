package prompt

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
)

// The most bytes of one repo's instructions that a prompt quotes: of those for the whole repo, and of those for parts of it.
// Files beyond that are only named.
const (
	maxGeneralBytes = 128 << 10
	maxScopedBytes  = 48 << 10
)

// fitInstructions splits a repo's instructions into those that the system prompt quotes, and those that it only names.
func fitInstructions(all []agentsetup.Instruction) (quoted, named []agentsetup.Instruction) {
	general, scoped := maxGeneralBytes, maxScopedBytes
	for _, instruction := range all {
		room := &scoped
		if instruction.General() {
			room = &general
			if len(instruction.Text) > *room && *room == maxGeneralBytes {
				instruction.Text = strings.ToValidUTF8(instruction.Text[:*room/2], "") + "\n[… cut: read the file for the rest …]"
			}
		}
		if len(instruction.Text) > *room {
			named = append(named, instruction)
			continue
		}
		*room -= len(instruction.Text)
		quoted = append(quoted, instruction)
	}
	return quoted, named
}

// instructions returns a repo's instructions for agents.
func instructions(all []agentsetup.Instruction) string {
	quoted, named := fitInstructions(all)
	var parts, names []string
	for _, instruction := range quoted {
		parts = append(parts, quoteInstruction(instruction))
	}
	for _, instruction := range named {
		names = append(names, "- "+instruction.Path+scopeOf(instruction))
	}
	return join(join(parts...), labelled("It has more instructions. Read each before you work on what it covers:\n", lines(names...)))
}

func quoteInstruction(instruction agentsetup.Instruction) string {
	return fmt.Sprintf("Its %s says%s:\n<guide>\n%s\n</guide>", instruction.Path, scopeOf(instruction), instruction.Text)
}

func scopeOf(instruction agentsetup.Instruction) string {
	if len(instruction.Globs) > 0 {
		return ", for the files " + strings.Join(instruction.Globs, ", ")
	}
	return when(instruction.Folder != "", ", for all in "+instruction.Folder+"/")
}

// environmentSection describes what the sandbox has from the repos' settings. It names nothing that differs from run to run.
func environmentSection(in Input) string {
	var services, subagents []string
	for _, service := range in.Environment.Services {
		services = append(services, fmt.Sprintf("- %s: `%s`", service, run.Headline(service.Run, 300)))
	}
	if in.Run.Has(run.ToolTask) && !acpagent.IsClaudeCode(in.Run.Choice) {
		for _, subagent := range in.Environment.Subagents {
			subagents = append(subagents, "- "+subagent.Name+labelled(": ", subagent.Description))
		}
	}
	return join(
		labelled("These services are started for you, on localhost:\n", lines(services...)),
		labelled("The repo defines these subagents. To use one, give its name to `"+run.ToolTask+"` as `agent`:\n", lines(subagents...)),
	)
}

// surroundings tells the agent where the user stands, and what this run's sandbox has.
func surroundings(in Input) string {
	env := in.Environment
	var ports []string
	for _, port := range env.Forward {
		ports = append(ports, strconv.Itoa(port))
	}
	return join(
		userFolder(in),
		lines(
			when(len(env.Services) > 0, "Each service's output is in "+in.ServiceLogs+"/NAME.log."),
			labelled("These ports of localhost lead to the user's own machine, so treat what is there with care: ", strings.Join(ports, ", ")),
			when(len(env.Secrets) > 0, "These variables hold secrets: "+strings.Join(env.Secrets, ", ")+". Use them by name. You see their values as "+mask.Masked+"."),
			labelled("The files that were attached to messages are in ", in.Attachments),
		),
	)
}

// userFolder names the folder from which the user asked, with those of its instructions that the system prompt had no room for.
func userFolder(in Input) string {
	folder := in.Run.Terms.Environment.Folder
	if folder == "" || len(in.Repos) == 0 || in.Run.Subagent() {
		return ""
	}
	parts := []string{fmt.Sprintf("The user is in the folder %s of %s, so the task is probably about that folder, and its paths may start there.", folder, in.Repos[0].Path)}
	_, named := fitInstructions(in.Repos[0].Instructions)
	for _, instruction := range named {
		if instruction.Folder != "" && strings.HasPrefix(folder+"/", instruction.Folder+"/") {
			parts = append(parts, quoteInstruction(instruction))
		}
	}
	return join(parts...)
}

// Message returns what an agent is told for a message: its text, or the repo's command that it invokes, and where its attachments are.
func Message(message run.Message, env environment.Environment, attachmentsDir string) string {
	text := message.Spoken()
	if invoked, arguments, found := env.Invoked(text); found {
		text = fmt.Sprintf("The user has invoked the repo's /%s:\n<skill>\n%s\n</skill>", invoked.Name, invoked.Invocation(arguments))
	}
	var files []string
	for _, attachment := range message.Attachments {
		files = append(files, fmt.Sprintf("- %s/%s (%s, %s)", attachmentsDir, attachment.Path(), attachment.MediaType, run.Size(attachment.Size)))
	}
	return join(text, labelled("These files are attached:\n", lines(files...)))
}

// Delegate returns the task of a subagent that follows one of a repo's definitions.
func Delegate(definition agentsetup.Subagent, job string) string {
	return join(fmt.Sprintf("You are the repo's subagent %q:\n<role>\n%s\n</role>", definition.Name, definition.Prompt), job)
}
