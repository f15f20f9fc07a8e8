package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/directive"
	"github.com/dispatch/dispatch/internal/prompt"
	"github.com/dispatch/dispatch/internal/run"
)

const maxTodo = 200

// read makes a message of a person's text. A command that the agent has to act on becomes its directive.
func (tx locked) read(text string, caller Caller) (run.Message, directive.Directive, error) {
	var names []string
	for _, skill := range tx.workspace.Skills {
		names = append(names, skill.Name)
	}
	m := run.Message{Author: caller.Name, Text: text}
	d, err := directive.Parse(text, names)
	switch d.Kind {
	case directive.Skill:
		m.Directive = prompt.Invoke(tx.workspace.Skills[slices.Index(names, d.Skill)], d.Text)
	case directive.Plan:
		m.Directive = d.Text
	}
	return m, d, err
}

// obey carries out a command that needs no agent, and returns its answer. That is empty for all else.
func (tx locked) obey(ctx context.Context, d directive.Directive) (string, error) {
	switch {
	case d.Kind == directive.Todo:
		return tx.todo(d.Text)
	case d.Kind == directive.Compact:
		return tx.compact(ctx)
	case d.Kind == directive.Plan && d.Text == "":
		return "The space is in plan mode. Say what to plan.", nil
	}
	return "", nil
}

func (tx locked) todo(text string) (string, error) {
	list := tx.space.Todo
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
	if tx.space.Todo = list; len(list) == 0 {
		return "The to-do list is empty. /todo TEXT adds to it.", nil
	}
	lines := make([]string, len(list))
	for i, item := range list {
		lines[i] = fmt.Sprintf("%d. %s", i+1, item)
	}
	return strings.Join(lines, "\n"), nil
}

// compact replaces the finished turns by a digest, and has every agent start a fresh session.
func (tx locked) compact(ctx context.Context) (string, error) {
	through := tx.space.Turns
	live, busy, err := holder(ctx, tx.Reader, tx.space.ID)
	if err != nil {
		return "", err
	}
	if busy {
		through = live.Turn - 1
	}
	history, err := tx.Conversation(ctx, tx.space.ID, tx.space.Digest.Turn, through, prompt.WindowMessages)
	if err != nil || len(history) == 0 {
		return "There is nothing to compact.", err
	}
	tx.space.Digest = run.Digest{Turn: through, Text: prompt.Digest(tx.space.Digest.Text, history)}
	return "The conversation so far is now a short digest, and the next run starts a fresh session. Agents can still look up every message.", nil
}
