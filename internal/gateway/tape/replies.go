package tape

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// A reply's key starts with its lane. An agent asks for a turn with tools, and for such things as a summary without.
const (
	turnLane = "turn "
	sideLane = "side "
)

// maxReplyBytes is the size of the largest reply that is recorded.
const maxReplyBytes = 64 << 20

// callIDFields hold the id of a tool call in the providers' APIs. Inside a text, their quotes would be escaped.
var callIDFields = []string{`"tool_use_id":"`, `"tool_call_id":"`, `"call_id":"`}

// endMarks occur in the last event of a stream, in the providers' APIs.
var endMarks = []string{`"message_stop"`, "data: [DONE]", `"response.completed"`, `"response.incomplete"`, `"finishReason"`}

// Request is a billable request to a model.
type Request struct {
	Body        []byte
	OffersTools bool
}

// entryFor returns the entry for a model request's reply. Its key has the id of the last tool call in the request, which came from
// an earlier reply and so is the same in a replay. That keeps apart the conversations of subagents that share one gateway.
func entryFor(request Request) (entry run.Recorded, lane string) {
	lane = sideLane
	if request.OffersTools {
		lane = turnLane
	}
	var lastCall []byte
	for _, field := range callIDFields {
		if i := bytes.LastIndex(request.Body, []byte(field)); i >= 0 {
			lastCall, _, _ = bytes.Cut(request.Body[i+len(field):], []byte(`"`))
			break
		}
	}
	return run.Recorded{Kind: run.RecordedReply, Key: lane + run.Headline(string(lastCall), 200), Digest: fmt.Sprintf("%.12x", sha256.Sum256(request.Body))}, lane
}

// Reply returns the response to a billable model request: from the recording while the tape plays, and otherwise from ask, whose
// reply it records on its way to the agent. It returns a *run.Failure if the recording has ended. With a nil Tape it only asks.
func (t *Tape) Reply(ctx context.Context, request Request, ask func() (*http.Response, error)) (*http.Response, error) {
	if t == nil {
		return ask()
	}
	entry, lane := entryFor(request)
	if t.staysRecorded(lane) {
		return t.playReply(ctx, entry, lane)
	}
	response, err := ask()
	if err == nil && response.StatusCode == http.StatusOK {
		entry.ContentType = response.Header.Get("Content-Type")
		response.Body = &recordingBody{ReadCloser: response.Body, keep: func(content []byte) { t.record(entry, content) }}
	}
	return response, err
}

// staysRecorded reports whether the next reply is to be played. A replay goes live at the turn that would make its first live step.
func (t *Tape) staysRecorded(lane string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.live && t.playback.LiveFrom > 0 && t.steps+1 >= t.playback.LiveFrom && lane == turnLane {
		t.live = true
	}
	return !t.live
}

func (t *Tape) playReply(ctx context.Context, entry run.Recorded, lane string) (*http.Response, error) {
	repeats := func(played run.Recorded) bool { return played.Digest == entry.Digest }
	tests := []func(run.Recorded) bool{
		func(other run.Recorded) bool { return other.Key == entry.Key },
		func(other run.Recorded) bool { return strings.HasPrefix(other.Key, lane) },
	}
	t.mu.Lock()
	if slices.ContainsFunc(t.own, repeats) {
		tests = nil // The agent did not get the reply, as after a restart.
	}
	t.mu.Unlock()

	source, content, err := t.play(ctx, entry, repeats, tests...)
	if errors.Is(err, errNotRecorded) {
		failure := &run.Failure{Family: run.Unknown, Code: run.CodeRecordingEnded, Message: "The recording ends here: the original got no further reply from its model."}
		if lane == turnLane && t.Ended != nil {
			t.Ended(failure)
		}
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {source.ContentType}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(content)), ContentLength: -1}, nil
}

// recordingBody passes a reply on, and keeps it if it was whole.
type recordingBody struct {
	io.ReadCloser
	content bytes.Buffer
	// keep is nil once it has been called.
	keep func([]byte)
}

func (b *recordingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.content.Len() > maxReplyBytes {
		b.keep = nil
	} else {
		b.content.Write(p[:n])
	}
	if errors.Is(err, io.EOF) {
		b.finish()
	}
	return n, err
}

// Close also keeps a stream whose reader has left at its last event, without waiting for its end.
func (b *recordingBody) Close() error {
	if b.keep != nil && slices.ContainsFunc(endMarks, func(mark string) bool { return bytes.Contains(b.content.Bytes(), []byte(mark)) }) {
		b.finish()
	}
	return b.ReadCloser.Close()
}

func (b *recordingBody) finish() {
	if b.keep != nil {
		b.keep(b.content.Bytes())
		b.keep = nil
	}
}
