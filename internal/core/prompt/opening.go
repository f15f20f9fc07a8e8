package prompt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func wake(r run.Run) string {
	return lines(
		"Reason: "+string(r.WakeReason), "Run: "+r.ID, "Space: "+r.SpaceID, labelled("Message: ", r.MessageID),
		labelled("Ticket: ", r.TicketID), labelled("Pipeline run: ", r.PipelineRunID),
	)
}

func company(in Input) string {
	var others []string
	for _, m := range in.History {
		if m.Author != in.Run.RequestedBy && m.Author != in.Run.AgentName && !slices.Contains(others, m.Author) {
			others = append(others, m.Author)
		}
	}
	return lines(
		labelled("Called by: ", in.Run.RequestedBy), labelled("Also in this conversation: ", strings.Join(others, ", ")),
		when(len(in.Team) > 0 && !in.Run.Aside(), "To hand work to a teammate here, write @ and their name in your closing words. That wakes them, so do it for nothing less."),
	)
}

func mode(in Input) string {
	r := in.Run
	text := fmt.Sprintf("You are in %s mode. ", r.Mode) +
		cmp.Or(when(r.ReadOnly(), "The files are read-only."), "You may change the files.") +
		when(!in.Shell, " You cannot run commands.")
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
	for i, m := range messages {
		entries[i] = Quote(m, 1500)
	}
	return join(entries...)
}

func task(m *run.Message) string {
	if m == nil {
		return "Go on from where the earlier attempt stopped. Do not repeat what is already done."
	}
	return m.Spoken()
}

// Summarise is the task of the run that /compact starts, with what the person wrote after the command.
func Summarise(wishes string) string { return join("Summarise the conversation so far.", wishes) }

// digest is quoted, since a model wrote it, and its headings must not pass for sections of the prompt.
func digest(text string) string {
	return when(text != "", "<summary>\n"+strings.ReplaceAll(text, "</summary", `<\/summary`)+"\n</summary>")
}

// Invoke is the directive of a message that calls for a skill.
func Invoke(skill team.Skill, text string) string {
	return join(fmt.Sprintf("Follow the skill %q:\n<skill>\n%s\n</skill>", skill.Name, skill.Body), text)
}
