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

// Conn reads a run's journal, and sends commands to its shim. Only one goroutine may call Next. The other methods are safe
// for concurrent use.
type Conn struct {
	file    *os.File
	records *journal.Reader
	// exited is true once Next has returned the exit record.
	exited bool

	// socket is nil if the shim had ended before Attach.
	socket net.Conn
	// calling allows one request at a time, so that each value on answers belongs to the request that waits.
	calling sync.Mutex
	answers chan wire.Reply
	wake    chan struct{}
	// ended is why no more records will come. It is ErrLost for any end of the shim, even after an exit record.
	ended     atomic.Pointer[error]
	cancel    context.CancelFunc
	listening sync.WaitGroup
}

// Attach connects to the folder's shim. Any earlier Conn then fails with ErrFenced. If the shim has ended, the Conn can
// still read the journal.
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
		file:    file,
		records: journal.NewReader(file),
		socket:  socket,
		cancel:  cancel,
		answers: make(chan wire.Reply, 1),
		wake:    make(chan struct{}, 1),
	}
	wire.Notify(c.wake)
	c.listening.Go(func() {
		defer wire.Notify(c.wake)
		if socket != nil {
			c.listen(replies)
		}
		close(c.answers)
		if c.ended.Load() == nil {
			// The supervisor is gone, but its init may still be killing the agent. Wait for that before reporting the loss,
			// so that a recovery never runs beside the old agent.
			if err := awaitEnd(ctx, dir); err != nil {
				c.end(err)
			}
			c.end(ErrLost)
		}
	})
	return c, nil
}

// greet connects to the shim, and returns once the shim has made this its only connection. It returns a nil socket if the
// shim is gone.
func greet(dir string) (net.Conn, *json.Decoder, error) {
	socket, err := unixsock.Dial(filepath.Join(dir, wire.SocketFile))
	if errors.Is(err, errRefused) || errors.Is(err, errReset) || errors.Is(err, os.ErrNotExist) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	timeout := time.AfterFunc(attachTimeout, func() { _ = socket.Close() })
	replies := json.NewDecoder(socket)
	err = replies.Decode(&wire.Reply{})
	if !timeout.Stop() {
		return nil, nil, fmt.Errorf("no answer in %s", attachTimeout)
	}
	if err != nil {
		return nil, nil, socket.Close() // The shim ended just now.
	}
	return socket, replies, nil
}

// listen handles the shim's replies until the connection ends.
func (c *Conn) listen(replies *json.Decoder) {
	for {
		var r wire.Reply
		if replies.Decode(&r) != nil {
			return
		}
		switch r.Kind {
		case wire.Wake:
			wire.Notify(c.wake)
		case wire.Done:
			c.answers <- r
		case wire.Fenced:
			c.end(ErrFenced)
			return
		}
	}
}

func (c *Conn) end(reason error) { c.ended.CompareAndSwap(nil, &reason) }

// state reports whether the shim has ended, or returns the error that has made this Conn unusable.
func (c *Conn) state() (gone bool, err error) {
	reason := c.ended.Load()
	if reason == nil {
		return false, nil
	}
	if errors.Is(*reason, ErrLost) {
		return true, nil
	}
	return false, *reason
}

// Next returns the next record, beginning with the journal's first, or false if there is none for now. It never blocks. It
// returns ErrLost only after it has returned every complete record.
func (c *Conn) Next() (journal.Record, bool, error) {
	// The state is read before the journal. If the shim was gone by then, the journal cannot grow after this read.
	gone, err := c.state()
	if err != nil {
		return journal.Record{}, false, err
	}
	if c.exited {
		return journal.Record{}, false, nil
	}
	record, ok, err := c.records.Next()
	if err == nil && !ok && gone {
		err = ErrLost
	}
	c.exited = record.Kind == journal.KindExit
	return record, ok, err
}

// Wake returns a channel that fires when Next may have something new to return.
func (c *Conn) Wake() <-chan struct{} { return c.wake }

// Send writes note to the journal, and then queues line for the agent's stdin. It does so at most once for each key. With a
// nil line, it only writes the note.
//
// Send does not wait for the agent to read. If the journal cannot be written it fails, and the key can be sent again. Once
// the agent or the shim has ended it does nothing, and Next tells why.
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

// Stop sends the agent SIGTERM, once, and kills every process of the run after grace. The journal then gets an exit record.
func (c *Conn) Stop(grace time.Duration) error {
	return c.call(wire.Request{Op: wire.Stop, Grace: grace})
}

// call sends a request, and waits for its answer or for the end of the connection.
func (c *Conn) call(r wire.Request) error {
	c.calling.Lock()
	defer c.calling.Unlock()
	if c.socket != nil {
		err := json.NewEncoder(c.socket).Encode(r)
		shimGone := errors.Is(err, errBroken) || errors.Is(err, errReset)
		if err != nil && !shimGone {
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

// Close detaches from the shim. The agent keeps running.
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
