//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// watchSize returns a channel that fires when the terminal's size has changed.
func watchSize() (resized <-chan os.Signal, release func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH)
	return signals, func() { signal.Stop(signals) }
}
