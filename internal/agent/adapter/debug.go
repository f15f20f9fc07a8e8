package adapter

import (
	"github.com/dispatch/dispatch/internal/core/run"
)

// Excerpt makes an agent's own words short and readable enough for a debug event or a failure.
func Excerpt(text string) string { return run.Readable(run.Clip(text, 2<<10)) }

// Note is a debug event that quotes the agent.
func Note(code, text string) Signal { return Signal{Event: new(run.Debug(code, "%s", Excerpt(text)))} }

// Unreadable stands for a line that is no part of the agent's protocol.
func Unreadable(line []byte) Signal { return Note("unreadableLine", string(line)) }

// Void takes a reply that broke off out of the transcript.
func Void(reply string) Signal {
	void := Note("replyVoided", "a model reply broke off, and was dropped")
	void.Event.Voids = reply
	return void
}
