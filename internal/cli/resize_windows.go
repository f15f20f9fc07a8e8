package cli

import "time"

// watchSize returns a channel that fires when the terminal's size may have changed. A Windows console has no signal
// for that, so it fires every second.
func watchSize() (resized <-chan time.Time, release func()) {
	ticker := time.NewTicker(time.Second)
	return ticker.C, ticker.Stop
}
