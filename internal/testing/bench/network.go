//go:build linux

package main

import (
	"io"
	"net"
	"runtime"
	"syscall"
)

// network is a network namespace with nothing but loopback. It reaches the rest of the lab through forwarded ports.
type network struct {
	*lab
	// calls go to the one thread that is in the namespace.
	calls chan func()
}

// newNetwork makes a namespace, which takes root.
func (l *lab) newNetwork() (*network, error) {
	n := &network{lab: l, calls: make(chan func())}
	entered := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine, and nothing else runs on it.
		runtime.LockOSThread()
		err := syscall.Unshare(syscall.CLONE_NEWNET)
		entered <- err
		for err == nil {
			select {
			case call := <-n.calls:
				call()
			case <-l.ctx.Done():
				return
			}
		}
	}()
	if err := <-entered; err != nil {
		return nil, err
	}
	return n, n.inside(func() { output(l.command("/", "ip", "link", "set", "lo", "up")) })
}

// inside calls work in the namespace. The sockets and the processes that it makes stay there.
func (n *network) inside(work func()) error {
	ended := make(chan error, 1)
	select {
	case n.calls <- func() { ended <- attempt(work) }:
		return <-ended
	case <-n.ctx.Done():
		return n.ctx.Err()
	}
}

// reach makes an address of the lab's loopback reachable in the namespace.
func (n *network) reach(address string) {
	var listener net.Listener
	check(n.inside(func() { listener = must(net.Listen("tcp", address)) }))
	n.forward(listener, func() (net.Conn, error) { return net.Dial("tcp", address) })
}

// publish returns an address that is free in the namespace, and at which the lab reaches whatever listens on it there.
func (n *network) publish() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	n.forward(listener, func() (conn net.Conn, err error) {
		err = n.inside(func() { conn = must(net.Dial("tcp", address)) })
		return conn, err
	})
	return address
}

// forward joins each connection that the listener accepts to a new one, until the row ends.
func (n *network) forward(listener net.Listener, dial func() (net.Conn, error)) {
	n.onClose(func() { check(listener.Close()) })
	carry := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // The two ends report any failure.
		_ = to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := dial()
			if err != nil {
				_ = near.Close()
				continue
			}
			go carry(far, near)
			go carry(near, far)
		}
	}()
}
