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

// frame is one server-sent event. A frame without data stands for the [DONE] that ends an OpenAI stream.
type frame struct {
	event string
	data  object
	// text marks a chunk of the visible text.
	text bool
}

// typed makes a named event, and repeats the name in the "type" field of its data as Anthropic and OpenAI do.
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
		panic(err) // This cannot happen: newReply has already encoded every value that comes from the script.
	}
	return data
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(encode(body)) // This fails only if the client has left.
}

// exchange writes the response to one request, and records its progress in the Model's list of requests.
type exchange struct {
	model   *Model
	w       http.ResponseWriter
	request Request
	index   int // of the request in model.requests, or -1 until it is first published
}

func (m *Model) begin(w http.ResponseWriter, request Request) *exchange {
	return &exchange{model: m, w: w, request: request, index: -1}
}

// publish makes the present state of the request visible to Model.Requests and Model.Wait.
func (e *exchange) publish() {
	m := e.model
	m.update(func() {
		if e.index < 0 {
			e.index = len(m.requests)
			m.requests = append(m.requests, Request{})
		}
		m.requests[e.index] = e.request
	})
}

// serve writes the reply, or the failure that fault calls for.
func (e *exchange) serve(ctx context.Context, api dialect, r reply, fault Fault, stream bool) {
	switch {
	case fault.Overflow:
		fault.Status = http.StatusBadRequest
	case fault.StreamError && !stream:
		fault.Status = http.StatusInternalServerError
	}
	if fault.Status != 0 {
		e.sendError(api, problem{Fault: fault, model: r.model})
		return
	}
	e.request.Status = http.StatusOK
	e.request.Usage = r.Usage
	e.publish()
	defer func() {
		e.request.Ended = true
		e.publish()
	}()
	var err error
	if stream {
		err = e.sendStream(ctx, api, r, fault)
	} else {
		err = e.sendWhole(ctx, encode(api.whole(r)), r, fault)
	}
	if err != nil || fault.Cut {
		panic(http.ErrAbortHandler) // This makes net/http drop the connection.
	}
	e.request.Complete = !fault.StreamError
}

// sendError writes an HTTP error in the API's own format.
func (e *exchange) sendError(api dialect, p problem) {
	status, body := api.refusal(p)
	e.request.Status = status
	e.request.Error = string(encode(body))
	e.request.Ended = true
	e.publish()
	// Gemini states the wait in the body instead.
	if p.RetryAfter > 0 && e.request.API != Gemini {
		e.w.Header().Set("Retry-After", p.retrySeconds())
	}
	writeJSON(e.w, status, body)
}

func (f Fault) retrySeconds() string { return fmt.Sprintf("%.0f", math.Ceil(f.RetryAfter.Seconds())) }

// sendWhole writes a reply that is not streamed.
func (e *exchange) sendWhole(ctx context.Context, body []byte, r reply, fault Fault) error {
	if err := e.awaitRelease(ctx, r.Hold); err != nil {
		return err
	}
	if fault.Cut {
		body = body[:len(body)/2]
	}
	e.w.Header().Set("Content-Type", "application/json")
	return e.send(ctx, body, r.Delay)
}

// sendStream writes a reply as server-sent events. A fault ends it half way, but never before its first text.
func (e *exchange) sendStream(ctx context.Context, api dialect, r reply, fault Fault) error {
	frames := api.frames(r)
	firstText := max(0, slices.IndexFunc(frames, func(f frame) bool { return f.text }))
	if fault.Cut || fault.StreamError {
		frames = frames[:max(len(frames)/2, firstText+1)]
	}
	if fault.StreamError {
		frames = append(frames, api.streamError(r))
	}
	e.w.Header().Set("Content-Type", "text/event-stream")
	for i, f := range frames {
		if err := e.send(ctx, f.bytes(), r.Delay); err != nil {
			return err
		}
		if i == firstText {
			if err := e.awaitRelease(ctx, r.Hold); err != nil {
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

// awaitRelease blocks until Model.Release has been called with name. An empty name does not block.
func (e *exchange) awaitRelease(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	e.request.Held = true
	e.publish()
	return e.model.await(ctx, func() bool { return e.model.released[name] })
}
