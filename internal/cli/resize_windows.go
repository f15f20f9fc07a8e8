package cli

import "time"

// watchSize tells when the terminal's size may have changed. A console has no signal for that.
func watchSize() (resized <-chan time.Time, release func()) {
	ticker := time.NewTicker(time.Second)
	return ticker.C, ticker.Stop
}
