package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// replyBufferBytes is how much of a reply is read from the provider at once.
const replyBufferBytes = 32 << 10

// relay meters a successful response and returns the agent's copy of it, or a rejection if it turns out to hold an error.
// The final cost is always in the ledger before the agent receives the end of the reply, so an agent cannot outrun its budget.
func (c *call) relay(ctx context.Context, upstream *http.Response) (*http.Response, *rejection, error) {
	body := bufio.NewReaderSize(upstream.Body, replyBufferBytes)
	if c.isEventStream(upstream, body) {
		return c.relayStream(ctx, upstream, body)
	}
	defer upstream.Body.Close()
	return c.relayWhole(ctx, upstream, body)
}

// isEventStream goes by the content type, or else by the first bytes, since some servers label a stream as JSON or as plain text.
func (c *call) isEventStream(upstream *http.Response, body *bufio.Reader) bool {
	if strings.HasPrefix(strings.ToLower(upstream.Header.Get("Content-Type")), "text/event-stream") {
		return true
	}
	if !c.request.stream {
		return false
	}
	start, _ := body.Peek(len("event:")) // A read error is returned again by the next read.
	return bytes.HasPrefix(start, []byte("data:")) || bytes.HasPrefix(start, []byte("event:"))
}

func (c *call) relayStream(ctx context.Context, upstream *http.Response, body *bufio.Reader) (*http.Response, *rejection, error) {
	events := newStream(c, upstream.Body, body, ctx.Err)
	response := c.copyResponse(upstream, nil)
	response.Header.Set("Content-Type", "text/event-stream")
	response.Body = events
	response.ContentLength = -1

	// An overloaded provider often answers 200, and then sends an error. While the agent has been sent nothing,
	// another target can still take the request.
	if c.othersLeft {
		events.readUntilOutput()
		if c.outputBytes == 0 && c.failure != nil {
			return nil, c.rejectionInside(), events.Close()
		}
	}
	if err := c.noteServing(ctx, c.target); err != nil {
		return nil, nil, errors.Join(err, events.Close())
	}
	return response, nil, nil
}

// relayWhole reads, meters and redacts a response that is one JSON document.
func (c *call) relayWhole(ctx context.Context, upstream *http.Response, reader io.Reader) (*http.Response, *rejection, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(reader), maxBodyBytes))
	if err != nil {
		if ctx.Err() != nil {
			return nil, nil, errors.Join(ctx.Err(), c.recordFinished(nil))
		}
		c.outputBytes = len(body)
		failure := c.truncatedFailure(err)
		return nil, c.badGateway(failure), c.recordFinished(failure)
	}
	if !json.Valid(body) {
		rejected := c.badGateway(c.wrongURLFailure("not_json", "something other than JSON"))
		return nil, rejected, c.recordRejected(rejected)
	}

	// Gemini streams its replies as one JSON array, unless it is asked for server-sent events.
	for _, reply := range gjson.ParseBytes(body).Array() {
		c.addReply(c.request.format, reply)
	}
	c.outputFinal = true
	if c.errorEvent != nil {
		err := c.recordFinished(c.inlineFailure())
		return nil, c.rejectionInside(), err
	}
	if err := errors.Join(c.noteServing(ctx, c.target), c.recordFinished(nil)); err != nil {
		return nil, nil, err
	}

	body = c.redactor.redactReply(body)
	if !c.request.stream {
		return c.copyResponse(upstream, body), nil, nil
	}
	response := c.copyResponse(upstream, c.request.format.asStream(gjson.ParseBytes(body)))
	response.Header.Set("Content-Type", "text/event-stream")
	return response, nil, nil
}
