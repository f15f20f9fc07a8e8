package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
)

type page struct {
	Before int64  `json:"before,omitempty" jsonschema:"read the messages before this number; leave it out for the newest"`
	Query  string `json:"query,omitempty" jsonschema:"find the messages about this, in place of paging"`
	Limit  int    `json:"limit,omitempty" jsonschema:"how many messages: 20 unless given, 100 at most"`
}

// find returns the messages of a page. The last are kept if not all fit, so they are the newest, or the best matches.
func (t toolbox) find(ctx context.Context, p page) ([]run.Message, error) {
	before, limit := cmp.Or(p.Before, math.MaxInt64), min(cmp.Or(max(p.Limit, 0), 20), 100)
	if p.Query == "" {
		return t.db.MessagesBefore(ctx, t.Run.SpaceID, before, limit)
	}
	messages, err := t.Recall.Messages(ctx, t.Run.SpaceID, before, p.Query, limit)
	slices.Reverse(messages)
	return messages, err
}

func (t toolbox) getMessages(ctx context.Context, p page) (string, error) {
	const maxPageBytes = 60_000
	messages, err := t.find(ctx, p)
	if err != nil || len(messages) == 0 {
		return "There are no such messages.", err
	}
	var entries []string
	size := 0
	for _, m := range slices.Backward(messages) {
		entry := m.Time.Format(time.RFC3339) + "\n" + prompt.Quote(m, prompt.WindowCharacters)
		if size += len(entry); size > maxPageBytes && len(entries) > 0 {
			break
		}
		entries = append(entries, entry)
	}
	if oldest := messages[len(messages)-len(entries)].Seq; oldest > 1 && p.Query == "" {
		entries = append(entries, fmt.Sprintf("(For earlier messages, pass before=%d.)", oldest))
	}
	slices.Reverse(entries)
	return strings.Join(entries, "\n\n"), nil
}

type question struct {
	Question string   `json:"question"`
	Options  []string `json:"options,omitempty" jsonschema:"answers to offer; the human may give another"`
}

func (t toolbox) askUser(ctx context.Context, q question) (string, error) {
	if strings.TrimSpace(q.Question) == "" {
		return "", errors.New("the question is empty")
	}
	a, err := t.Guard.Question(ctx, q.Question, q.Options)
	if a.State != run.ApprovalGranted {
		return "There is no answer: " + cmp.Or(a.Answer, "the human declined") + ". Decide by yourself, and say what you assumed.", err
	}
	return a.Answer, err
}
