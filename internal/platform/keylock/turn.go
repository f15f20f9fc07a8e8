// Package keylock has named locks whose waiters can give up.
package keylock

import (
	"context"
	"sync"
)

// Locks is a set of locks. The zero value is ready, and a lock that is free takes no memory.
type Locks struct{ held sync.Map }

// Take waits for the named lock and returns the function that releases it.
func (l *Locks) Take(ctx context.Context, name string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		holder, busy := l.held.LoadOrStore(name, mine)
		if !busy {
			return func() { l.held.Delete(name); close(mine) }, nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
