package adapter

import (
	"github.com/dispatch/dispatch/internal/core/run"
)

// Excerpt shortens text that an agent wrote and makes it printable, for use in a debug event or a failure.
func Excerpt(text string) string { return run.Readable(run.Clip(text, 2<<10)) }

// Note returns a Signal for a debug event that quotes the agent.
func Note(code, text string) Signal { return Signal{Event: new(run.Debug(code, "%s", Excerpt(text)))} }

// Unreadable returns a Signal that reports a line which is not part of the agent's protocol.
func Unreadable(line []byte) Signal { return Note("unreadableLine", string(line)) }

// Void returns a Signal that removes an interrupted reply from the transcript.
func Void(reply string) Signal {
	void := Note("replyVoided", "a model reply broke off, and was dropped")
	void.Event.Voids = reply
	return void
}
