package usage

// readAll finds nothing, since the shims on Windows post nothing.
func readAll(_, _ string) []Amount { return nil }
