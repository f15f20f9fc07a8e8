package gateway

import (
	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/run"
)

// replyPaths are the gjson paths at which an API's replies, or the events of its streams, have the fields of run.ReplyFacts.
// The first path that has a value wins.
type replyPaths struct {
	id, model, finishReason []string
}

var (
	messagesPaths = replyPaths{
		id:           []string{"message.id", "id"},
		model:        []string{"message.model", "model"},
		finishReason: []string{"delta.stop_reason", "stop_reason"},
	}
	chatPaths = replyPaths{
		id:           []string{"id"},
		model:        []string{"model"},
		finishReason: []string{"choices.0.finish_reason"},
	}
	responsesPaths = replyPaths{
		id:           []string{"response.id", "id"},
		model:        []string{"response.model", "model"},
		finishReason: []string{"response.incomplete_details.reason", "response.status", "incomplete_details.reason", "status"},
	}
	geminiPaths = replyPaths{
		id:           []string{"responseId"},
		model:        []string{"modelVersion"},
		finishReason: []string{"candidates.0.finishReason", "promptFeedback.blockReason"},
	}
)

// noteFacts reads what a reply, or an event of one, says about itself. Every API names the reply in its first events,
// and gives the reason for its end in its last, so the many events between those are not searched.
func (t *tally) noteFacts(paths replyPaths, event gjson.Result, isLast bool) {
	if t.facts.ID == "" && t.facts.Model == "" {
		t.facts.ID = firstText(event, paths.id)
		t.facts.Model = firstText(event, paths.model)
	}
	if isLast && t.facts.FinishReason == "" {
		t.facts.FinishReason = firstText(event, paths.finishReason)
	}
}

func firstText(event gjson.Result, paths []string) string {
	for _, path := range paths {
		if text := event.Get(path).Str; text != "" {
			return text
		}
	}
	return ""
}

// replyFacts returns what the reply has said about itself, short and free of credentials.
func (c *call) replyFacts() run.ReplyFacts {
	clean := func(text string) string { return run.Headline(string(c.redactor.redactReply([]byte(text))), 200) }
	return run.ReplyFacts{ID: clean(c.facts.ID), Model: clean(c.facts.Model), FinishReason: clean(c.facts.FinishReason)}
}
