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

var errConn = errors.New("the link to the driver failed")

// driverConn is the agent's end of the adapter protocol. A goroutine reads commands all the time, so that the
// driver never blocks on a busy agent. Any goroutine may send, but only one at a time may wait for a command.
type driverConn struct {
	// fail stops the agent when the connection breaks.
	fail context.CancelCauseFunc

	outMu sync.Mutex
	out   *json.Encoder

	// mu guards the commands that have been read and not yet used, and closed.
	mu       sync.Mutex
	messages []adapter.Message
	answers  map[string]adapter.Answer
	closed   bool
	// changed wakes await after any of those has changed.
	changed chan struct{}
}

func newDriverConn(in *json.Decoder, out io.Writer, fail context.CancelCauseFunc) *driverConn {
	c := &driverConn{fail: fail, out: json.NewEncoder(out), answers: map[string]adapter.Answer{}, changed: make(chan struct{}, 1)}
	c.out.SetEscapeHTML(false)
	go c.read(in)
	return c
}

// read queues the driver's commands until the input ends.
func (c *driverConn) read(in *json.Decoder) {
	for {
		var command adapter.Command
		if err := in.Decode(&command); err != nil {
			if !errors.Is(err, io.EOF) {
				c.fail(fmt.Errorf("%w: read a command: %w", errConn, err))
			}
			c.update(func() { c.closed = true })
			return
		}
		c.update(func() {
			switch {
			case command.Message != nil:
				c.messages = append(c.messages, *command.Message)
			case command.Answer != nil:
				c.answers[command.Answer.GateID] = *command.Answer
			}
		})
	}
}

// update makes a change under the lock, and wakes await.
func (c *driverConn) update(change func()) {
	c.mu.Lock()
	change()
	c.mu.Unlock()
	select {
	case c.changed <- struct{}{}:
	default: // A wake-up is already pending.
	}
}

// send writes a signal to the driver. If that fails, it stops the agent.
func (c *driverConn) send(signal adapter.Signal) {
	c.outMu.Lock()
	defer c.outMu.Unlock()
	if err := c.out.Encode(signal); err != nil {
		c.fail(fmt.Errorf("%w: %w", errConn, err))
	}
}

func (c *driverConn) event(e run.Event) {
	e = e.Storable()
	c.send(adapter.Signal{Event: &e})
}

// await blocks until ready returns true, and calls it with the lock held. It returns io.EOF if the input closes first.
func (c *driverConn) await(ctx context.Context, ready func() bool) error {
	for ctx.Err() == nil {
		c.mu.Lock()
		ok := ready()
		closed := c.closed
		c.mu.Unlock()
		if ok {
			return nil
		}
		if closed {
			return io.EOF
		}
		select {
		case <-c.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (c *driverConn) awaitMessage(ctx context.Context) error {
	return c.await(ctx, func() bool { return len(c.messages) > 0 })
}

// nextMessage removes the oldest message that is waiting, if there is one.
func (c *driverConn) nextMessage() (message adapter.Message, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.messages) == 0 {
		return message, false
	}
	message = c.messages[0]
	c.messages = c.messages[1:]
	return message, true
}

// ask requests permission for a tool call, and waits for the answer without a time limit.
func (c *driverConn) ask(ctx context.Context, gate adapter.Gate) (answer adapter.Answer, err error) {
	c.send(adapter.Signal{Gate: &gate})
	err = c.await(ctx, func() (ok bool) {
		answer, ok = c.answers[gate.ID]
		delete(c.answers, gate.ID)
		return ok
	})
	return answer, err
}
