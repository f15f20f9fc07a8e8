//go:build !linux

package disk

import "os"

// allocate extends a file by blocks that are really its own.
func allocate(file *os.File, offset, length int64) error { return writeNoise(file, offset, length) }
