//go:build !linux && !darwin

package disk

import (
	"errors"
	"io/fs"
)

// StatusOf reads what os.Lstat returned.
func StatusOf(info fs.FileInfo) Status { return Status{Bytes: info.Size(), Changed: info.ModTime()} }

// Room needs Linux or macOS.
func Room(string) (free, total uint64, err error) { return 0, 0, errors.ErrUnsupported }
