package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

var errEventTooLarge = errors.New("an event is over the size limit")

// eventReader splits server-sent events.
type eventReader struct{ *bufio.Reader }

// next returns an event as it was sent, and its data. The last one may come with io.EOF.
func (r eventReader) next(limit int) (raw, data []byte, err error) {
	for start := 0; ; {
		piece, err := r.ReadSlice('\n')
		if raw = append(raw, piece...); len(raw) > limit {
			return nil, nil, errEventTooLarge
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		line := bytes.TrimRight(raw[start:], "\r\n")
		if value, isData := bytes.CutPrefix(line, []byte("data:")); isData {
			data = append(append(data, value...), '\n')
		}
		if err != nil || len(line) == 0 {
			return raw, bytes.TrimSpace(data), err
		}
		start = len(raw)
	}
}

// stream passes a reply on event by event while it meters it. The events that
// tell the agent that the reply is over are held until the call is finished.
type stream struct {
	*call
	upstream io.Closer
	events   eventReader
	// abandoned returns an error once the agent has hung up or the gateway has closed.
	abandoned func() error

	ready, held []byte
	err         error
}

func newStream(c *call, upstream io.ReadCloser, abandoned func() error) *stream {
	return &stream{call: c, upstream: upstream, events: eventReader{bufio.NewReader(upstream)}, abandoned: abandoned}
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.ready) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		s.err = s.advance()
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}

// advance takes one event. It returns io.EOF after the last.
func (s *stream) advance() error {
	raw, data, err := s.events.next(maxBodyBytes - len(s.held))
	if err != nil && !errors.Is(err, io.EOF) {
		return s.cut(err)
	}
	promptWasKnown := s.promptKnown()
	s.take(s.api, data)
	if s.problem != nil {
		raw = s.provider.secrets.fromError(raw)
	}
	s.held = append(s.held, s.provider.secrets.fromReply(raw)...)

	if s.phase == over || err != nil && s.phase == closing && s.api.endsAtEOF {
		if err := s.finish(s.reported()); err != nil {
			return err
		}
		s.ready = s.held
		return io.EOF
	}
	if err != nil {
		return s.cut(io.ErrUnexpectedEOF)
	}
	if err := s.progress(s.promptKnown() != promptWasKnown); err != nil {
		return err
	}
	if s.phase == flowing {
		s.ready, s.held = s.held, nil
	}
	return nil
}

// cut ends a stream that lacks its last event. The error breaks the agent's connection in turn.
func (s *stream) cut(cause error) error {
	if err := s.abandoned(); err != nil {
		return err
	}
	failure := s.brokenOff(cause)
	return errors.Join(failure, s.finish(failure))
}

// Close bills a reply that the agent did not wait for.
func (s *stream) Close() error { return errors.Join(s.upstream.Close(), s.finish(nil)) }
