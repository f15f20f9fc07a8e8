package supervisor

import (
	"encoding/json"
	"net"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

// attachments is the supervisor's side of its socket. Only the latest connection's requests are carried out.
type attachments struct {
	// patience is how long the agent may run with no server attached.
	patience time.Duration
	// abandon is the timer for that. It runs only while no server is attached.
	abandon *time.Timer

	// handling is held while a request is handled, and while a new connection takes over. So once the new connection
	// has been greeted, no request of an old one can take effect.
	handling sync.Mutex
	mu       sync.Mutex
	current  *attachment
}

// attachment is one connection from a server. fenced is closed when a later one takes over.
type attachment struct {
	wake, fenced chan struct{}
}

func (a *attachments) serve(listener net.Listener, handle func(wire.Request) error) {
	acceptEach(listener, func(socket net.Conn) {
		client := &attachment{wake: make(chan struct{}, 1), fenced: make(chan struct{})}
		a.takeOver(client)
		go a.serveConn(socket, client, handle)
	})
}

func (a *attachments) takeOver(client *attachment) {
	a.handling.Lock()
	defer a.handling.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != nil {
		close(a.current.fenced)
	}
	a.current = client
	a.abandon.Stop()
}

func (a *attachments) leave(client *attachment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current == client {
		a.current = nil
		a.abandon.Reset(a.patience)
	}
}

// wake tells the attached server that the journal has grown. It never blocks, so a server that hangs cannot hold up the
// agent.
func (a *attachments) wake() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != nil {
		wire.Notify(a.current.wake)
	}
}

// serveConn reads one connection's requests, and writes its replies, until it is closed or fenced.
func (a *attachments) serveConn(socket net.Conn, client *attachment, handle func(wire.Request) error) {
	defer a.leave(client)
	defer socket.Close()
	// A Conn has at most one request outstanding, so the send below never blocks.
	answers := make(chan wire.Reply, 1)
	go func() {
		defer close(answers)
		requests := json.NewDecoder(socket)
		for {
			var r wire.Request
			if requests.Decode(&r) != nil {
				return
			}
			answers <- a.answer(client, r, handle)
		}
	}()
	replies := json.NewEncoder(socket)
	next := wire.Reply{Kind: wire.Wake} // The first Wake is the greeting.
	for {
		if err := replies.Encode(next); err != nil {
			return
		}
		if next.Kind == wire.Fenced {
			return
		}
		select {
		case <-client.wake:
			next = wire.Reply{Kind: wire.Wake}
		case <-client.fenced:
			next = wire.Reply{Kind: wire.Fenced}
		case answer, open := <-answers:
			if !open {
				return
			}
			next = answer
		}
	}
}

func (a *attachments) answer(client *attachment, r wire.Request, handle func(wire.Request) error) wire.Reply {
	a.handling.Lock()
	defer a.handling.Unlock()
	select {
	case <-client.fenced:
		return wire.Reply{Kind: wire.Fenced}
	default:
	}
	if err := handle(r); err != nil {
		return wire.Reply{Kind: wire.Done, Error: err.Error()}
	}
	return wire.Reply{Kind: wire.Done}
}

// acceptEach accepts connections for as long as the process lives. After an error, such as running out of descriptors, it
// pauses and goes on.
func acceptEach(listener net.Listener, handle func(net.Conn)) {
	for {
		if conn, err := listener.Accept(); err == nil {
			handle(conn)
		} else {
			time.Sleep(100 * time.Millisecond)
		}
	}
}
