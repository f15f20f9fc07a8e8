package runs

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

const (
	// maxTodoItems and maxTodoBytes bound a space's to-do list, and each item in it.
	maxTodoItems = 200
	maxTodoBytes = 2000
	// maxDigestBytes bounds the summary that /compact keeps. It is well above the length that the agent is asked for.
	maxDigestBytes = 20_000
)

// ReadMessage parses a person's text into a message, and the slash command that it starts with, if any.
// For a command that the agent has to act on, the message's Directive is what the agent is told.
func ReadMessage(workspace team.Workspace, author, text string) (run.Message, directive.Directive, error) {
	var skillNames []string
	for _, skill := range workspace.Skills {
		skillNames = append(skillNames, skill.Name)
	}
	message := run.Message{Author: author, Text: text}
	command, err := directive.Parse(text, skillNames)
	if err != nil {
		return message, command, err
	}
	switch command.Kind {
	case directive.Skill:
		skill := workspace.Skills[slices.Index(skillNames, command.Skill)]
		message.Directive = prompt.Invoke(skill, command.Text)
	case directive.Plan:
		message.Directive = command.Text
	}
	return message, command, nil
}

// answerCommand carries out a command that needs no agent, and returns the answer for the user.
// The answer is empty if the message must go to an agent.
func (tx SpaceTx) answerCommand(ctx context.Context, command directive.Directive) (string, error) {
	switch command.Kind {
	case directive.Todo:
		if err := tx.editTodoList(command.Text); err != nil {
			return "", err
		}
		return formatTodoList(tx.Space.Todo), nil
	case directive.Compact:
		sinceDigest, err := tx.Conversation(ctx, tx.Space.ID, tx.Space.Digest.Turn, tx.Space.Turns, 1)
		if err != nil {
			return "", fmt.Errorf("read the conversation: %w", err)
		}
		if len(sinceDigest) == 0 {
			return "There is nothing to compact.", nil
		}
	case directive.Plan:
		if command.Text == "" {
			return "The space is in plan mode. Say what to plan.", nil
		}
	}
	return "", nil
}

// todoDone matches "done", alone or before something that starts like an item's number. Its group is what follows.
var todoDone = regexp.MustCompile(`(?is)^done:?\s*([#\d].*)?$`)

// tickOff removes the items with the numbers in a text such as "1" or "#1, #3".
func (tx SpaceTx) tickOff(numbers string) error {
	unclear := run.Invalidf("say which items are done by their numbers alone, as in /todo done 1: /todo shows them")
	words := strings.FieldsFunc(numbers, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("#,.", r) })
	if len(words) == 0 {
		return unclear
	}
	done := map[int]bool{}
	for _, word := range words {
		number, err := strconv.Atoi(word)
		if err != nil {
			return unclear
		}
		if number < 1 || number > len(tx.Space.Todo) {
			return run.Invalidf("the to-do list has no item %d: /todo shows it", number)
		}
		done[number] = true
	}
	var left []string
	for i, item := range tx.Space.Todo {
		if !done[i+1] {
			left = append(left, item)
		}
	}
	tx.Space.Todo = left
	return nil
}

// editTodoList applies the text after /todo. "done N" removes an item, and any other text becomes a new one.
func (tx SpaceTx) editTodoList(text string) error {
	if text == "" {
		return nil
	}
	list := tx.Space.Todo
	if match := todoDone.FindStringSubmatch(text); match != nil {
		return tx.tickOff(match[1])
	}
	if len(list) >= maxTodoItems || len(text) > maxTodoBytes {
		return run.Invalidf("a to-do list holds %d items of 2,000 bytes: shorten this one, or tick one off with /todo done N", maxTodoItems)
	}
	tx.Space.Todo = append(tx.Space.Todo, run.Headline(text, maxTodoBytes))
	return nil
}

func formatTodoList(list []string) string {
	if len(list) == 0 {
		return "The to-do list is empty. /todo TEXT adds to it."
	}
	lines := make([]string, len(list))
	for i, item := range list {
		lines[i] = fmt.Sprintf("%d. %s", i+1, item)
	}
	return strings.Join(lines, "\n")
}

// makeCompaction turns r into the run that summarises the conversation for /compact, and returns its task.
// Neither the task nor the reply becomes part of the conversation.
//
// The summary is made by an ordinary read-only run because that way it works on every adapter, is metered, needs no
// key outside the gateway, and waits for the runs before it.
func makeCompaction(r *run.Run, author, instructions string) run.Message {
	r.Compaction = true
	r.Mode = run.Chat
	r.TicketID = ""
	r.Terms.ReadOnly = true
	r.Terms.OutputSchema = nil
	r.Terms.Skills = nil
	return run.Message{Author: author, Unlisted: true, Text: prompt.Summarise(instructions)}
}

// keepDigest makes a compaction's summary stand in for all the turns before it. The digest is part of the session
// key, so every agent in the space then starts a fresh session. A compaction that did not deliver changes nothing.
func (tx SpaceTx) keepDigest(compaction run.Run, summary string) {
	summary = strings.TrimSpace(summary)
	if compaction.Delivered && summary != "" {
		tx.Space.Digest = run.Digest{Turn: compaction.Turn, Text: run.Clip(summary, maxDigestBytes)}
	}
}
