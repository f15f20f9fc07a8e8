package supervisor

import (
	"encoding/json"
	"net"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

// attachments is the supervisor's side of the socket. Only the latest connection is obeyed.
type attachments struct {
	patience time.Duration
	// abandon runs while nobody is attached.
	abandon *time.Timer

	// obeying orders commands and take-overs: once a new connection is greeted, no command of an old one takes effect.
	obeying sync.Mutex
	mu      sync.Mutex
	current *attachment
}

type attachment struct {
	wake, fenced chan struct{}
}

func (a *attachments) serve(listener net.Listener, obey func(wire.Request) error) {
	acceptEach(listener, func(socket net.Conn) {
		client := &attachment{wake: make(chan struct{}, 1), fenced: make(chan struct{})}
		a.takeOver(client)
		go a.talk(socket, client, obey)
	})
}

func (a *attachments) takeOver(client *attachment) {
	a.obeying.Lock()
	defer a.obeying.Unlock()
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

// wake never waits, so a server that hangs cannot hold up the agent.
func (a *attachments) wake() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != nil {
		wire.Nudge(a.current.wake)
	}
}

func (a *attachments) talk(socket net.Conn, client *attachment, obey func(wire.Request) error) {
	defer a.leave(client)
	defer socket.Close()
	// There is room for the one answer that a Conn waits for.
	answers := make(chan wire.Reply, 1)
	go func() {
		defer close(answers)
		for requests := json.NewDecoder(socket); ; {
			var r wire.Request
			if requests.Decode(&r) != nil {
				return
			}
			answers <- a.answer(client, r, obey)
		}
	}()
	replies := json.NewEncoder(socket)
	for next, open := (wire.Reply{Kind: wire.Wake}), true; open && replies.Encode(next) == nil && next.Kind != wire.Fenced; {
		select {
		case <-client.wake:
			next = wire.Reply{Kind: wire.Wake}
		case <-client.fenced:
			next = wire.Reply{Kind: wire.Fenced}
		case next, open = <-answers:
		}
	}
}

func (a *attachments) answer(client *attachment, r wire.Request, obey func(wire.Request) error) wire.Reply {
	a.obeying.Lock()
	defer a.obeying.Unlock()
	select {
	case <-client.fenced:
		return wire.Reply{Kind: wire.Fenced}
	default:
	}
	if err := obey(r); err != nil {
		return wire.Reply{Kind: wire.Done, Error: err.Error()}
	}
	return wire.Reply{Kind: wire.Done}
}

// acceptEach serves for the life of the process, and waits out a shortage of descriptors.
func acceptEach(listener net.Listener, handle func(net.Conn)) {
	for {
		if conn, err := listener.Accept(); err == nil {
			handle(conn)
		} else {
			time.Sleep(100 * time.Millisecond)
		}
	}
}
