package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/dispatch/dispatch/internal/gateway/translate"
)

var errEventTooLarge = errors.New("an event is over the size limit")

// eventReader splits a stream into server-sent events.
type eventReader struct{ *bufio.Reader }

// next returns the next event exactly as it was sent, and the content of its data lines.
// It fails if the event is longer than limit. The last event may be returned together with io.EOF.
func (r eventReader) next(limit int) (raw, data []byte, err error) {
	lineStart := 0
	for {
		piece, err := r.ReadSlice('\n')
		raw = append(raw, piece...)
		if len(raw) > limit {
			return nil, nil, errEventTooLarge
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		line := bytes.TrimRight(raw[lineStart:], "\r\n")
		if value, isData := bytes.CutPrefix(line, []byte("data:")); isData {
			data = append(data, value...)
			data = append(data, '\n')
		}
		if err != nil {
			return raw, bytes.TrimSpace(data), err
		}
		if len(line) == 0 { // A blank line ends the event.
			return raw, bytes.TrimSpace(data), nil
		}
		lineStart = len(raw)
	}
}

// hasEvent reports whether next would return without waiting for the provider. It may overlook an event.
func (r eventReader) hasEvent() bool {
	buffered, _ := r.Peek(r.Buffered()) // This cannot fail.
	return bytes.Contains(buffered, []byte("\n\n"))
}

// stream is the body of a streamed response as the agent reads it. It meters and redacts each event.
//
// Once an event says that the reply is ending, that event and all later ones are held back until the
// final cost is in the ledger. An agent therefore never acts on a complete reply that was not billed.
type stream struct {
	*call
	upstream io.Closer
	events   eventReader
	// abandoned returns an error once the agent has disconnected or the gateway has closed.
	abandoned func() error

	// ready holds the bytes that the agent may read, and held those that it may not read yet.
	ready, held []byte
	// err is what Read returns once ready is empty.
	err error
}

func newStream(c *call, upstream io.Closer, body *bufio.Reader, abandoned func() error) *stream {
	return &stream{call: c, upstream: upstream, events: eventReader{body}, abandoned: abandoned}
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.ready) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		s.err = s.advance()
	}
	// Events that arrived together go on in one write.
	for s.err == nil && len(s.ready) < len(p) && s.events.hasEvent() {
		s.err = s.advance()
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}

// advance reads and meters one event. It returns io.EOF after the last one.
func (s *stream) advance() error {
	raw, data, err := s.events.next(maxBodyBytes - len(s.held))
	atEOF := errors.Is(err, io.EOF)
	if err != nil && !atEOF {
		return s.abort(err)
	}
	promptWasKnown := s.promptKnown()
	if s.request.format == chatAPI {
		if repaired := translate.RepairChatChunk(data); repaired != nil {
			data = repaired
			raw = fmt.Appendf(nil, "data: %s\n\n", repaired)
		}
	}
	s.addEvent(s.request.format, data)
	if s.errorEvent != nil {
		raw = s.redactor.redactError(raw)
	}
	s.held = append(s.held, s.redactor.redactReply(raw)...)

	endedByEOF := atEOF && s.phase == phaseStopping && s.request.format.endsAtEOF
	if s.phase == phaseDone || endedByEOF {
		if err := s.recordFinished(s.inlineFailure()); err != nil {
			return err
		}
		s.release()
		return io.EOF
	}
	if atEOF {
		return s.abort(io.ErrUnexpectedEOF)
	}
	// The real size of the prompt replaces the estimate as soon as the provider reports it.
	promptJustReported := s.promptKnown() != promptWasKnown
	if err := s.recordProgress(promptJustReported); err != nil {
		return err
	}
	if s.phase == phaseStreaming {
		s.release()
	}
	return nil
}

// release lets the agent read what has been held back.
func (s *stream) release() {
	s.ready = append(s.ready, s.held...)
	s.held = s.held[:0]
}

// readUntilOutput reads ahead until the model has written something, or the stream has ended.
func (s *stream) readUntilOutput() {
	for s.err == nil && s.outputBytes == 0 && len(s.ready) < maxBodyBytes {
		s.err = s.advance()
	}
}

// abort bills a stream that ended without its last event. The error that it returns breaks the agent's connection too.
func (s *stream) abort(cause error) error {
	if err := s.abandoned(); err != nil {
		return err // This is not the provider's failure. Close bills the call.
	}
	failure := s.truncatedFailure(cause)
	return errors.Join(failure, s.recordFinished(failure))
}

// Close closes the provider's stream, and bills the call if the agent did not read to the end.
func (s *stream) Close() error {
	closeErr := s.upstream.Close()
	return errors.Join(closeErr, s.recordFinished(nil))
}
