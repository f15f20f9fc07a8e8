package harness

import (
	"bufio"
	"io"
	"net/http"

	"github.com/dispatch/dispatch/internal/core/run"
)

// replyBufferBytes is how much of a reply is read from the network at once.
const replyBufferBytes = 64 << 10

// addDelta reports a piece of a reply. Pieces that arrived together reach the driver as one event.
func (a *agent) addDelta(delta run.Event) { a.deltas.Add(delta, a.event) }

// flushDeltas sends the driver the pieces that addDelta has held back.
func (a *agent) flushDeltas() { a.deltas.Flush(a.event) }

// flushingTransport calls flush before each read of a response from the network, which may block. A client reads only once
// it has handled all the events that it has, so a piece of a reply never waits for the next one.
type flushingTransport struct {
	next  http.RoundTripper
	flush func()
}

func (t flushingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(flushingReader{next: response.Body, flush: t.flush}, replyBufferBytes)
	response.Body = responseBody{Reader: buffered, Closer: response.Body}
	return response, nil
}

type responseBody struct {
	io.Reader
	io.Closer
}

type flushingReader struct {
	next  io.Reader
	flush func()
}

func (r flushingReader) Read(p []byte) (int, error) {
	r.flush()
	return r.next.Read(p)
}
