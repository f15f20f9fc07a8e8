// Package door is the server's way into a running sandbox: it connects to a port there, or starts a program there.
//
// The door is a Unix socket outside the sandbox. The shim inside inherits it as a descriptor, so nothing in the sandbox can
// reach it, or put a link in its place. A connection starts with a request and a reply, each a line of JSON. For a port,
// the port's own bytes follow. For a program, frames follow, in both directions, and closing the connection kills it.
//
// After an upgrade, a new server talks to shims that the old one started, so these messages may only be extended.
package door

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/platform/connjoin"
)

// request has either a Port or a Program.
type request struct {
	Port    int      `json:"port,omitempty"`
	Program *Program `json:"program,omitempty"`
}

type reply struct {
	Error string `json:"error,omitempty"`
}

// Program is a command to run in a sandbox.
type Program struct {
	Argv []string `json:"argv"`
	// Env is added to the environment of the sandbox's own command.
	Env []string `json:"env,omitempty"`
	Dir string   `json:"dir"`
}

// frame carries one piece of a program's input or output. Exactly one field is set.
type frame struct {
	Stdin      []byte `json:"stdin,omitempty"`
	CloseStdin bool   `json:"closeStdin,omitempty"`
	Stdout     []byte `json:"stdout,omitempty"`
	Stderr     []byte `json:"stderr,omitempty"`
	Exit       *int   `json:"exit,omitempty"`
}

// conn is a connection whose reads go on after a line that was read ahead.
type conn struct {
	net.Conn
	reader *bufio.Reader
	// sending serialises send.
	sending sync.Mutex
}

func newConn(c net.Conn) *conn { return &conn{Conn: c, reader: bufio.NewReader(c)} }

func (c *conn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// CloseWrite tells the other end that no more is coming.
func (c *conn) CloseWrite() error { return connjoin.CloseWrite(c.Conn) }

func send[T request | reply | frame](c *conn, message T) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return json.NewEncoder(c.Conn).Encode(message)
}

func receive[T request | reply | frame](c *conn) (message T, err error) {
	line, err := c.reader.ReadBytes('\n')
	if err != nil {
		return message, err
	}
	err = json.Unmarshal(line, &message)
	return message, err
}

// frameWriter sends what is written to it as frames.
type frameWriter struct {
	conn *conn
	wrap func([]byte) frame
}

func (w frameWriter) Write(p []byte) (int, error) {
	if err := send(w.conn, w.wrap(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// DialLoopback connects to a port on either of the loopback's addresses, since a server for "localhost" may have chosen either.
func DialLoopback(port int) (net.Conn, error) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		if c, err := net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(port)), 5*time.Second); err == nil {
			return c, nil
		}
	}
	return nil, fmt.Errorf("nothing listens on port %d", port)
}
