//go:build !linux

package observer

import (
	"errors"

	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

// Start fails: only Linux tells one process of another's system calls.
func Start(chan<- journal.Denial) error { return errors.ErrUnsupported }
