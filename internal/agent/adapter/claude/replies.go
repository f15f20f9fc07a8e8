package claude

import (
	"strconv"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// replies turns the model's words into events, each word once. A block comes as deltas
// and then whole, or only whole when the CLI has fallen back to a call without streaming.
// Each block is a reply of its own, since a broken stream voids only its last blocks.
type replies struct {
	count int
	// message is the id of the message that streams, and blocks are those it has begun.
	message string
	blocks  []streamed
	// byLine holds the replies of each assistant line, which a later line can retract.
	byLine map[string][]string
}

type streamed struct {
	index    int
	kind     run.EventType
	reply    string
	finished bool
}

// words returns the text of a block or a delta, and its kind. Other blocks have no text.
func words(b block) (run.EventType, string) {
	switch b.Type {
	case "text", "text_delta":
		return run.EventText, b.Text
	case "thinking", "thinking_delta":
		return run.EventThinking, b.Thinking
	}
	return "", ""
}

func (r *replies) stream(out *output) []adapter.Signal {
	if out.Abandoned != nil {
		return r.abandon(out.Abandoned.From)
	}
	event := out.Event
	if event.Type == "message_start" {
		r.message, r.blocks = event.Message.ID, nil
		return nil
	}
	kind, text := words(event.Delta)
	if text == "" {
		return nil
	}
	if last := r.unfinished(kind); last == nil || last.index != event.Index {
		r.blocks = append(r.blocks, streamed{index: event.Index, kind: kind, reply: r.next()})
	}
	return emit(run.Event{Type: kind, Text: text, Reply: r.unfinished(kind).reply})
}

// whole takes a finished block from an assistant line.
func (r *replies) whole(line, message string, b block) []adapter.Signal {
	kind, text := words(b)
	if text == "" {
		return nil
	}
	if last := r.unfinished(kind); last != nil && message == r.message {
		last.finished = true
		r.byLine[line] = append(r.byLine[line], last.reply)
		return nil
	}
	reply := r.next()
	r.byLine[line] = append(r.byLine[line], reply)
	return emit(run.Event{Type: kind, Text: text, Reply: reply})
}

func (r *replies) abandon(from int) (signals []adapter.Signal) {
	for _, b := range r.blocks {
		if b.index >= from {
			signals = append(signals, adapter.Void(b.reply))
		}
	}
	r.blocks = nil
	return signals
}

// retract voids lines that the CLI has dropped from its conversation.
func (r *replies) retract(lines []string) (signals []adapter.Signal) {
	for _, line := range lines {
		for _, reply := range r.byLine[line] {
			signals = append(signals, adapter.Void(reply))
		}
		delete(r.byLine, line)
	}
	return signals
}

// unfinished returns the block that is streaming now, if it is of this kind.
func (r *replies) unfinished(kind run.EventType) *streamed {
	if n := len(r.blocks); n > 0 && r.blocks[n-1].kind == kind && !r.blocks[n-1].finished {
		return &r.blocks[n-1]
	}
	return nil
}

// next counts replies itself, because a provider may give a retry the same message id.
func (r *replies) next() string {
	r.count++
	return "reply-" + strconv.Itoa(r.count)
}
