//go:build !linux

package btrfs

import (
	"errors"
	"io/fs"
)

// Create needs Linux.
func Create(string) error { return errors.ErrUnsupported }

// Snapshot needs Linux.
func Snapshot(_, _ string) error { return errors.ErrUnsupported }

// Destroy needs Linux.
func Destroy(string, fs.FileInfo) bool { return false }
