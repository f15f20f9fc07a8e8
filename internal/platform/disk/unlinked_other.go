//go:build !linux

package disk

// unlinkedFiles finds none: only Linux shows another process's open files as files.
func unlinkedFiles(int) []Status { return nil }
