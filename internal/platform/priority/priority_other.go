//go:build !linux

package priority

// lowerThread does nothing outside Linux, so the work runs at normal priority.
func lowerThread() bool { return true }
