package shim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

const attachTimeout = time.Minute

// Conn reads a run's journal and commands its shim. One goroutine calls Next; the rest is safe for concurrent use.
type Conn struct {
	file    *os.File
	records *journal.Reader
	exited  bool

	// socket is nil if the shim had ended before Attach.
	socket  net.Conn
	calling sync.Mutex
	answers chan wire.Reply
	wake    chan struct{}
	// ended is why no more records will come; ErrLost stands for any end of the shim.
	ended     atomic.Pointer[error]
	cancel    context.CancelFunc
	listening sync.WaitGroup
}

// Attach connects to the folder's shim and fences out the Conn before. If the shim has ended, the Conn only reads.
func Attach(dir string) (*Conn, error) {
	file, err := os.Open(JournalPath(dir))
	if err != nil {
		return nil, fmt.Errorf("attach to the shim: %w", err)
	}
	socket, replies, err := greet(dir)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("attach to the shim: %w", err), file.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &Conn{
		file: file, records: journal.NewReader(file), socket: socket, cancel: cancel,
		answers: make(chan wire.Reply, 1), wake: make(chan struct{}, 1),
	}
	wire.Nudge(c.wake)
	c.listening.Go(func() {
		defer wire.Nudge(c.wake)
		if socket != nil {
			c.listen(replies)
		}
		close(c.answers)
		if c.ended.Load() == nil {
			// An orphaned init is still killing the agent, and a recovery must not start beside it.
			if err := awaitEnd(ctx, dir); err != nil {
				c.end(err)
			}
			c.end(ErrLost)
		}
	})
	return c, nil
}

// greet returns once the shim has made this its only connection. It returns no socket if the shim is gone.
func greet(dir string) (net.Conn, *json.Decoder, error) {
	socket, err := unixsock.Dial(filepath.Join(dir, wire.SocketFile))
	if errors.Is(err, errRefused) || errors.Is(err, errReset) || errors.Is(err, os.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	timeout := time.AfterFunc(attachTimeout, func() { _ = socket.Close() })
	replies := json.NewDecoder(socket)
	err = replies.Decode(&wire.Reply{})
	if !timeout.Stop() {
		return nil, nil, fmt.Errorf("no answer in %s", attachTimeout)
	}
	if err != nil {
		return nil, nil, socket.Close()
	}
	return socket, replies, nil
}

func (c *Conn) listen(replies *json.Decoder) {
	for {
		var r wire.Reply
		if replies.Decode(&r) != nil {
			return
		}
		switch r.Kind {
		case wire.Wake:
			wire.Nudge(c.wake)
		case wire.Done:
			c.answers <- r
		case wire.Fenced:
			c.end(ErrFenced)
			return
		}
	}
}

func (c *Conn) end(reason error) { c.ended.CompareAndSwap(nil, &reason) }

// state returns whether the shim has ended, or else what makes this Conn unusable.
func (c *Conn) state() (gone bool, err error) {
	reason := c.ended.Load()
	if reason == nil || errors.Is(*reason, ErrLost) {
		return reason != nil, nil
	}
	return false, *reason
}

// Next returns the next record, from the start of the journal, or false when there is none for now. It never
// blocks. ErrLost comes only after every whole record.
func (c *Conn) Next() (journal.Record, bool, error) {
	// The state is read first: a shim that was gone by then has nothing more to write.
	gone, err := c.state()
	if err != nil || c.exited {
		return journal.Record{}, false, err
	}
	record, ok, err := c.records.Next()
	if err == nil && !ok && gone {
		err = ErrLost
	}
	c.exited = record.Kind == journal.KindExit
	return record, ok, err
}

// Wake is ready when Next may have more to say.
func (c *Conn) Wake() <-chan struct{} { return c.wake }

// Send journals the note and then queues the line for the agent's stdin, at most once for each key. A nil line
// journals only the note. Send does not wait for the agent to read. If the journal cannot be written it fails, and
// the key can be sent again. Once the agent or the shim has ended it does nothing, and Next tells why.
func (c *Conn) Send(key string, note, line []byte) error {
	if key == "" {
		return errors.New("input for the agent needs a key")
	}
	if size := max(len(key)+len(note), len(line)); size > journal.MaxRecord {
		return fmt.Errorf("input of %d bytes for the agent is over the limit of %d MiB", size, journal.MaxRecord>>20)
	}
	return c.call(wire.Request{Op: wire.Send, Key: key, Note: note, Line: line})
}

// CloseStdin closes the agent's stdin after the queued lines.
func (c *Conn) CloseStdin() error { return c.call(wire.Request{Op: wire.CloseStdin}) }

// Stop sends the agent SIGTERM, once, and kills every process of the run after grace. The exit record follows.
func (c *Conn) Stop(grace time.Duration) error {
	return c.call(wire.Request{Op: wire.Stop, Grace: grace})
}

func (c *Conn) call(r wire.Request) error {
	c.calling.Lock()
	defer c.calling.Unlock()
	if c.socket != nil {
		if err := json.NewEncoder(c.socket).Encode(r); err != nil && !errors.Is(err, errBroken) &&
			!errors.Is(err, errReset) {
			return fmt.Errorf("reach the shim: %w", err)
		}
	}
	answer, answered := <-c.answers
	if !answered {
		_, err := c.state()
		return err
	}
	if answer.Error != "" {
		return fmt.Errorf("shim: %s", answer.Error)
	}
	return nil
}

// Close detaches. The agent goes on.
func (c *Conn) Close() error {
	c.end(net.ErrClosed)
	c.cancel()
	var err error
	if c.socket != nil {
		err = c.socket.Close()
	}
	c.listening.Wait()
	return errors.Join(err, c.file.Close())
}
