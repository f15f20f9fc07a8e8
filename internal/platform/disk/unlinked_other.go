//go:build !linux

package disk

// unlinkedFiles returns nothing, because only Linux has /proc/PID/fd to find deleted files that are still open.
func unlinkedFiles(int) []Status { return nil }
