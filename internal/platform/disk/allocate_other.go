//go:build !linux

package disk

import "os"

// allocate extends a file with blocks that take real disk space, unlike those of a sparse file.
func allocate(file *os.File, offset, length int64) error { return writeNoise(file, offset, length) }
