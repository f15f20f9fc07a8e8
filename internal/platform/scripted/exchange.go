package scripted

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"
)

// frame is one server-sent event. A nil data is OpenAI's closing [DONE].
type frame struct {
	event string
	data  object
	// text marks a chunk of the visible text.
	text bool
}

// typed makes a frame whose data repeats the event's name.
func typed(event string, data object) frame {
	data["type"] = event
	return frame{event: event, data: data}
}

func (f frame) bytes() []byte {
	switch {
	case f.data == nil:
		return []byte("data: [DONE]\n\n")
	case f.event == "":
		return fmt.Appendf(nil, "data: %s\n\n", encode(f.data))
	default:
		return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", f.event, encode(f.data))
	}
}

func encode(o object) []byte {
	data, err := json.Marshal(o)
	if err != nil {
		panic(err) // The script's own values were encoded by newReply.
	}
	return data
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(encode(body)) // A client that has left needs no answer.
}

// exchange writes one answer and keeps its Request up to date.
type exchange struct {
	model   *Model
	w       http.ResponseWriter
	request Request
	index   int
}

func (m *Model) begin(w http.ResponseWriter, request Request) *exchange {
	return &exchange{model: m, w: w, request: request, index: -1}
}

func (e *exchange) publish() {
	m := e.model
	m.update(func() {
		if e.index < 0 {
			e.index, m.requests = len(m.requests), append(m.requests, Request{})
		}
		m.requests[e.index] = e.request
	})
}

func (e *exchange) serve(ctx context.Context, d dialect, r reply, fault Fault, stream bool) {
	switch {
	case fault.Overflow:
		fault.Status = http.StatusBadRequest
	case fault.StreamError && !stream:
		fault.Status = http.StatusInternalServerError
	}
	if fault.Status != 0 {
		e.refuse(d, problem{fault, r.model})
		return
	}
	e.request.Status, e.request.Usage = http.StatusOK, r.Usage
	e.publish()
	defer func() {
		e.request.Ended = true
		e.publish()
	}()
	var err error
	if stream {
		err = e.stream(ctx, d, r, fault)
	} else {
		err = e.whole(ctx, encode(d.whole(r)), r, fault)
	}
	if err != nil || fault.Cut {
		panic(http.ErrAbortHandler)
	}
	e.request.Complete = !fault.StreamError
}

func (e *exchange) refuse(d dialect, p problem) {
	status, body := d.refusal(p)
	e.request.Status, e.request.Error, e.request.Ended = status, string(encode(body)), true
	e.publish()
	if p.RetryAfter > 0 && e.request.API != Gemini {
		e.w.Header().Set("Retry-After", p.retrySeconds())
	}
	writeJSON(e.w, status, body)
}

func (f Fault) retrySeconds() string { return fmt.Sprintf("%.0f", math.Ceil(f.RetryAfter.Seconds())) }

func (e *exchange) whole(ctx context.Context, body []byte, r reply, fault Fault) error {
	if err := e.hold(ctx, r.Hold); err != nil {
		return err
	}
	if fault.Cut {
		body = body[:len(body)/2]
	}
	e.w.Header().Set("Content-Type", "application/json")
	return e.send(ctx, body, r.Delay)
}

func (e *exchange) stream(ctx context.Context, d dialect, r reply, fault Fault) error {
	frames := d.frames(r)
	firstText := max(0, slices.IndexFunc(frames, func(f frame) bool { return f.text }))
	if fault.Cut || fault.StreamError {
		frames = frames[:max(len(frames)/2, firstText+1)]
	}
	if fault.StreamError {
		frames = append(frames, d.streamError(r))
	}
	e.w.Header().Set("Content-Type", "text/event-stream")
	for i, f := range frames {
		if err := e.send(ctx, f.bytes(), r.Delay); err != nil {
			return err
		}
		if i == firstText {
			if err := e.hold(ctx, r.Hold); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *exchange) send(ctx context.Context, chunk []byte, delay time.Duration) error {
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if _, err := e.w.Write(chunk); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}

func (e *exchange) hold(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	e.request.Held = true
	e.publish()
	return e.model.await(ctx, func() bool { return e.model.released[name] })
}
