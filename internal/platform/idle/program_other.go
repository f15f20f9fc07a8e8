//go:build !linux

package idle

// unmapProgram leaves the program's pages to the system.
func unmapProgram() error { return nil }
