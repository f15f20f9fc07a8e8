// Package keylock provides mutexes that are looked up by name, and that stop waiting when a context ends.
package keylock

import (
	"context"
	"sync"
)

// Locks is a set of locks. The zero value is ready, and a lock that is free takes no memory.
type Locks struct {
	// held maps the name of each lock that is taken to a channel that is closed at its release.
	held sync.Map
}

// Take waits for the named lock and returns the function that releases it.
func (l *Locks) Take(ctx context.Context, name string) (release func(), err error) {
	released := make(chan struct{})
	for {
		holder, busy := l.held.LoadOrStore(name, released)
		if !busy {
			return func() {
				l.held.Delete(name)
				close(released)
			}, nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
