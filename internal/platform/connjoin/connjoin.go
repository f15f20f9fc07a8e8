// Package connjoin joins two connections.
package connjoin

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// Join copies in both directions until both have ended, or either fails. The caller closes the connections.
func Join(a, b net.Conn) {
	var copies sync.WaitGroup
	for _, pair := range [][2]net.Conn{{a, b}, {b, a}} {
		to, from := pair[0], pair[1]
		copies.Go(func() {
			// Errors need no reporting: each side learns of a failure when its connection closes.
			if _, err := io.Copy(to, from); err != nil || CloseWrite(to) != nil {
				_ = to.Close()
				_ = from.Close()
			}
		})
	}
	copies.Wait()
}

// CloseWrite tells the peer that no more data is coming. A connection that cannot be half-closed is closed.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// Serve joins each connection of a listener with one from dial, until ctx ends. It then closes the listener and all connections.
func Serve(ctx context.Context, listener net.Listener, dial func(context.Context) (net.Conn, error)) {
	stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stop()
	for ctx.Err() == nil {
		client, err := listener.Accept()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // The process may be out of descriptors for a moment.
			continue
		}
		go func() {
			defer client.Close()
			target, err := dial(ctx)
			if err != nil {
				return // The client sees its connection close, as it would if nothing listened.
			}
			defer target.Close()
			stop := context.AfterFunc(ctx, func() {
				_ = client.Close()
				_ = target.Close()
			})
			defer stop()
			Join(client, target)
		}()
	}
}
