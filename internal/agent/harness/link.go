package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

var errLink = errors.New("the link to the driver failed")

// link is the agent's end of the adapter protocol. It reads all the time, so
// the driver never blocks on a busy agent. One goroutine at a time may wait on it.
type link struct {
	fail context.CancelCauseFunc

	outMu sync.Mutex
	out   *json.Encoder

	mu       sync.Mutex
	messages []adapter.Message
	answers  map[string]adapter.Answer
	closed   bool
	changed  chan struct{}
}

func newLink(in *json.Decoder, out io.Writer, fail context.CancelCauseFunc) *link {
	l := &link{fail: fail, out: json.NewEncoder(out), answers: map[string]adapter.Answer{}, changed: make(chan struct{}, 1)}
	l.out.SetEscapeHTML(false)
	go l.read(in)
	return l
}

func (l *link) read(in *json.Decoder) {
	for closed := false; !closed; {
		var command adapter.Command
		err := in.Decode(&command)
		if closed = err != nil; closed && !errors.Is(err, io.EOF) {
			l.fail(fmt.Errorf("%w: read a command: %w", errLink, err))
		}
		l.mu.Lock()
		switch {
		case closed:
			l.closed = true
		case command.Message != nil:
			l.messages = append(l.messages, *command.Message)
		case command.Answer != nil:
			l.answers[command.Answer.GateID] = *command.Answer
		}
		l.mu.Unlock()
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
}

// send stops the agent if nobody can hear it any more.
func (l *link) send(signal adapter.Signal) {
	l.outMu.Lock()
	defer l.outMu.Unlock()
	if err := l.out.Encode(signal); err != nil {
		l.fail(fmt.Errorf("%w: %w", errLink, err))
	}
}

func (l *link) event(e run.Event) {
	e = e.Storable()
	l.send(adapter.Signal{Event: &e})
}

// await blocks until ready, which runs under the lock. It returns io.EOF if the input closes first.
func (l *link) await(ctx context.Context, ready func() bool) error {
	for ctx.Err() == nil {
		l.mu.Lock()
		ok, closed := ready(), l.closed
		l.mu.Unlock()
		if ok {
			return nil
		}
		if closed {
			return io.EOF
		}
		select {
		case <-l.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (l *link) awaitMessage(ctx context.Context) error {
	return l.await(ctx, func() bool { return len(l.messages) > 0 })
}

// nextMessage removes the oldest message that is waiting, if there is one.
func (l *link) nextMessage() (message adapter.Message, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.messages) == 0 {
		return message, false
	}
	message, l.messages = l.messages[0], l.messages[1:]
	return message, true
}

// ask puts a gate to the driver, and waits for however long the answer takes.
func (l *link) ask(ctx context.Context, gate adapter.Gate) (answer adapter.Answer, err error) {
	l.send(adapter.Signal{Gate: &gate})
	err = l.await(ctx, func() (ok bool) {
		answer, ok = l.answers[gate.ID]
		delete(l.answers, gate.ID)
		return ok
	})
	return answer, err
}
