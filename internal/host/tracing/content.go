package tracing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxTextBytes bounds each text in a span. Together with maxBatchSpans, it keeps a batch below the 4 MiB that gRPC servers take.
const maxTextBytes = 16 << 10

// content adds the text of one run to its spans. A nil content adds none.
//
// What an agent or a tool has said comes from the run's events, which were masked before they were stored.
// The task has not passed through the sandbox, so it is masked here.
type content struct {
	masker mask.Masker
	// knowsSecrets is set if the run was on this host. No other has the fingerprints of its secrets.
	knowsSecrets bool
}

// contentOf returns the content of a run, or nil if none is asked for.
func (s *Service) contentOf(r run.Run) (*content, error) {
	if !s.settings.captureContent {
		return nil, nil
	}
	fingerprints, err := s.config.Fingerprints(r.SpaceID)
	if err != nil {
		return nil, err
	}
	return &content{masker: mask.Masker{}.WithEarlier(fingerprints), knowsSecrets: r.Host == s.config.Host}, nil
}

// text masks before it cuts, since a secret that was cut in two would not be found.
func (c *content) text(text string) string {
	return run.Clip(run.Readable(c.masker.Text(text)), maxTextBytes)
}

func (c *content) addToTool(s *span, call, result run.Event) {
	if c == nil {
		return
	}
	s.addText("gen_ai.tool.call.arguments", c.text(string(call.Arguments)))
	s.addText("gen_ai.tool.call.result", c.text(result.Text))
}

// addToChat adds a provider's error message, which may quote the request.
func (c *content) addToChat(s *span, call run.ModelCall) {
	if c != nil && call.Failure != nil {
		s.errorText = c.text(call.Failure.Message)
	}
}

// addToAgent adds a closed run's task, its reply and, if it failed, its summary.
func (c *content) addToAgent(ctx context.Context, db store.Reader, s *span, r run.Run) error {
	if c == nil {
		return nil
	}
	s.errorText = c.text(r.Summary)

	task, err := messageText(ctx, db, r.MessageID)
	if err != nil {
		return fmt.Errorf("read the task: %w", err)
	}
	if task != "" && c.knowsSecrets {
		s.addText("gen_ai.input.messages", c.messages(message{Role: "user"}, task))
	}

	reply, err := messageText(ctx, db, run.ReplyID(r.ID))
	if err != nil {
		return fmt.Errorf("read the reply: %w", err)
	}
	if reply != "" {
		answer := message{Role: "assistant", FinishReason: "stop"}
		if r.Status == run.Errored {
			answer.FinishReason = "error"
		}
		s.addText("gen_ai.output.messages", c.messages(answer, reply))
	}
	return nil
}

// messageText returns "" for a message that does not exist, such as the reply of an agent that never spoke.
func messageText(ctx context.Context, db store.Reader, id string) (string, error) {
	stored, err := db.Message(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return stored.Text, err
}

// message and textPart follow the conventions' JSON schemas for input and output messages.
type message struct {
	Role         string     `json:"role"`
	Parts        []textPart `json:"parts"`
	FinishReason string     `json:"finish_reason,omitempty"`
}

type textPart struct {
	Type    string `json:"type"`
	Content string `json:"content"`
}

// messages returns the JSON of a list of one message with the given text.
func (c *content) messages(only message, text string) string {
	only.Parts = []textPart{{Type: "text", Content: c.text(text)}}
	// Encoding strings cannot fail.
	encoded, _ := json.Marshal([]message{only})
	return string(encoded)
}
