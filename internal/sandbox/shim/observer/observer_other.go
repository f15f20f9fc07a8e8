//go:build !linux

package observer

import (
	"errors"

	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

// Start always fails, since only Linux can tell one process of another's system calls.
func Start(chan<- journal.Denial) error { return errors.ErrUnsupported }
