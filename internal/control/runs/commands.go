package runs

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

const maxTodo = 200

// maxDigestBytes is well above the summary that is asked for.
const maxDigestBytes = 20_000

// ReadMessage makes a message of a person's text. A command that the agent has to act on becomes its directive.
func ReadMessage(workspace team.Workspace, author, text string) (run.Message, directive.Directive, error) {
	var names []string
	for _, skill := range workspace.Skills {
		names = append(names, skill.Name)
	}
	m := run.Message{Author: author, Text: text}
	d, err := directive.Parse(text, names)
	switch d.Kind {
	case directive.Skill:
		m.Directive = prompt.Invoke(workspace.Skills[slices.Index(names, d.Skill)], d.Text)
	case directive.Plan:
		m.Directive = d.Text
	}
	return m, d, err
}

// obey carries out a command that needs no agent, and returns its answer. That is empty for all else.
func (tx SpaceTx) obey(ctx context.Context, d directive.Directive) (string, error) {
	switch {
	case d.Kind == directive.Todo:
		return tx.todo(d.Text)
	case d.Kind == directive.Compact:
		if since, err := tx.Conversation(ctx, tx.Space.ID, tx.Space.Digest.Turn, tx.Space.Turns, 1); len(since) == 0 {
			return "There is nothing to compact.", err
		}
	case d.Kind == directive.Plan && d.Text == "":
		return "The space is in plan mode. Say what to plan.", nil
	}
	return "", nil
}

func (tx SpaceTx) todo(text string) (string, error) {
	list := tx.Space.Todo
	verb, number, _ := strings.Cut(strings.ToLower(text), " ")
	switch n, err := strconv.Atoi(strings.TrimSpace(number)); {
	case verb == "done" && err == nil:
		if n < 1 || n > len(list) {
			return "", run.Invalidf("the to-do list has no item %d: /todo shows it", n)
		}
		list = slices.Delete(list, n-1, n)
	case text != "" && (len(list) >= maxTodo || len(text) > 2000):
		return "", run.Invalidf("a to-do list holds %d items of 2,000 bytes: shorten this one, or tick one off with /todo done N", maxTodo)
	case text != "":
		list = append(list, run.Headline(text, 2000))
	}
	if tx.Space.Todo = list; len(list) == 0 {
		return "The to-do list is empty. /todo TEXT adds to it.", nil
	}
	lines := make([]string, len(list))
	for i, item := range list {
		lines[i] = fmt.Sprintf("%d. %s", i+1, item)
	}
	return strings.Join(lines, "\n"), nil
}

// compacting makes r the run that summarises the conversation, and returns its task. As a run it is metered, holds no key and
// waits for the turns before it, on any adapter. Neither its task nor its reply is part of the conversation.
func compacting(r *run.Run, author, wishes string) run.Message {
	r.Mode, r.TicketID = run.Chat, ""
	r.Compaction, r.Terms.ReadOnly, r.Terms.OutputSchema, r.Terms.Skills = true, true, nil, nil
	return run.Message{Author: author, Unlisted: true, Text: prompt.Summarise(wishes)}
}

// keepDigest has a summary stand for all the turns before its run, which also has every agent start a fresh session.
// A run that delivered none changes nothing.
func (tx SpaceTx) keepDigest(r run.Run, summary string) {
	if summary = strings.TrimSpace(summary); r.Delivered && summary != "" {
		tx.Space.Digest = run.Digest{Turn: r.Turn, Text: run.Clip(summary, maxDigestBytes)}
	}
}
