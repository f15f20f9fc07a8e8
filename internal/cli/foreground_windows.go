package cli

// inForeground reports whether this process may read a terminal. Windows has no background jobs that may not.
func inForeground(int) bool { return true }

// hasTypedAhead reports whether a line waits to be read from a terminal. A Windows console does not tell lines from other events.
func hasTypedAhead(int) bool { return false }
