package claude

import (
	"strconv"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// replies turns the model's text and thinking into events, without repeating any.
//
// The CLI normally sends a block twice: as deltas, and then complete. When it falls back to a call without
// streaming, it sends only the complete block. Each block gets a reply ID of its own, because a broken
// stream voids only its last blocks.
type replies struct {
	count int
	// message is the ID of the message that is streaming, and blocks are the ones that it has begun.
	message string
	blocks  []streamedBlock
	// byLine maps the UUID of each assistant line to its reply IDs, in case a later line retracts it.
	byLine map[string][]string
}

// streamedBlock is a block whose deltas have been reported. It is finished once the complete block has arrived too.
type streamedBlock struct {
	index    int
	kind     run.EventType
	reply    string
	finished bool
}

// textOf returns the text of a block or a delta, and its kind. Other blocks have no text.
func textOf(b block) (run.EventType, string) {
	switch b.Type {
	case "text", "text_delta":
		return run.EventText, b.Text
	case "thinking", "thinking_delta":
		return run.EventThinking, b.Thinking
	}
	return "", ""
}

// stream handles one stream_event line.
func (r *replies) stream(out *output) []adapter.Signal {
	if out.Abandoned != nil {
		return r.abandon(out.Abandoned.From)
	}
	event := out.Event
	if event.Type == "message_start" {
		r.message = event.Message.ID
		r.blocks = nil
		return nil
	}
	kind, text := textOf(event.Delta)
	if text == "" {
		return nil
	}
	if last := r.unfinished(kind); last == nil || last.index != event.Index {
		r.blocks = append(r.blocks, streamedBlock{index: event.Index, kind: kind, reply: r.nextID()})
	}
	return emit(run.Event{Type: kind, Text: text, Reply: r.unfinished(kind).reply})
}

// addFinished handles a complete block of an assistant line. It reports the text only if that was not streamed.
func (r *replies) addFinished(line, message string, b block) []adapter.Signal {
	kind, text := textOf(b)
	if text == "" {
		return nil
	}
	if last := r.unfinished(kind); last != nil && message == r.message {
		last.finished = true
		r.byLine[line] = append(r.byLine[line], last.reply)
		return nil
	}
	reply := r.nextID()
	r.byLine[line] = append(r.byLine[line], reply)
	return emit(run.Event{Type: kind, Text: text, Reply: reply})
}

// abandon voids the streamed blocks from the given index on.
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

// unfinished returns the block that is streaming now, or nil if there is none of this kind.
func (r *replies) unfinished(kind run.EventType) *streamedBlock {
	if len(r.blocks) == 0 {
		return nil
	}
	last := &r.blocks[len(r.blocks)-1]
	if last.kind != kind || last.finished {
		return nil
	}
	return last
}

// nextID returns a new reply ID. The provider's message ID will not do, because a retry may have the same one.
func (r *replies) nextID() string {
	r.count++
	return "reply-" + strconv.Itoa(r.count)
}
