package prompt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// wakeContext tells the agent why the run was started, and the IDs that belong to it.
func wakeContext(r run.Run) string {
	return lines(
		"Reason: "+string(r.WakeReason), "Run: "+r.ID, "Space: "+r.SpaceID, labelled("Message: ", r.MessageID),
		labelled("Ticket: ", r.TicketID), labelled("Pipeline run: ", r.PipelineRunID),
	)
}

// participants tells the agent who asked for the run, and who else has spoken in the conversation.
func participants(in Input) string {
	var others []string
	for _, message := range in.History {
		if message.Author != in.Run.RequestedBy && message.Author != in.Run.AgentName && !slices.Contains(others, message.Author) {
			others = append(others, message.Author)
		}
	}
	return lines(
		labelled("Called by: ", in.Run.RequestedBy), labelled("Also in this conversation: ", strings.Join(others, ", ")),
		when(len(in.Team) > 0 && !in.Run.Aside(), "To hand work to a teammate here, write @ and their name in your closing words. That wakes them, so do it for nothing less."),
	)
}

// mode tells the agent what its mode allows, and which tools it must call.
func mode(in Input) string {
	r := in.Run
	access := "You may change the files."
	if r.ReadOnly() {
		access = "The files are read-only."
	}
	text := fmt.Sprintf("You are in %s mode. ", r.Mode) + access + when(!in.Shell, " You cannot run commands.")
	for _, tool := range r.RequiredTools() {
		text += fmt.Sprintf(" You must call `%s` before you stop: nothing else counts as delivering.", tool)
	}
	return text
}

func memory(facts []team.Memory) string {
	entries := make([]string, len(facts))
	for i, fact := range facts {
		entries[i] = "- " + strings.ReplaceAll(fact.Text, "\n", "\n  ") + " (" + fact.Author + ")"
	}
	return lines(entries...)
}

func recalled(messages []run.Message) string {
	entries := make([]string, len(messages))
	for i, message := range messages {
		entries[i] = Quote(message, 1500)
	}
	return join(entries...)
}

// task returns the message to act on or, if the session already has it, an instruction to continue.
func task(in Input) string {
	if in.Task == nil {
		return "Go on from where the earlier attempt stopped. Do not repeat what is already done."
	}
	return Message(*in.Task, in.Environment, in.Attachments)
}

// Summarise returns the task of the run that /compact starts. The wishes are what the user wrote after the command.
func Summarise(wishes string) string { return join("Summarise the conversation so far.", wishes) }

// digest wraps the summary in tags, because a model wrote it, and its headings must not be mistaken for sections of the prompt.
func digest(text string) string {
	return when(text != "", "<summary>\n"+strings.ReplaceAll(text, "</summary", `<\/summary`)+"\n</summary>")
}

// Invoke returns the task for a message that invokes a skill: the skill's instructions, followed by the user's text.
func Invoke(skill team.Skill, text string) string {
	return join(fmt.Sprintf("Follow the skill %q:\n<skill>\n%s\n</skill>", skill.Name, skill.Body), text)
}
