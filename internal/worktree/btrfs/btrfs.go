// Package btrfs makes and deletes subvolumes and their snapshots.
package btrfs

import "path/filepath"

// Probe tries to take a snapshot in the empty folder dir. The error wraps errors.ErrUnsupported if the filesystem cannot.
func Probe(dir string) error {
	from := filepath.Join(dir, "subvolume")
	if err := Create(from); err != nil {
		return err
	}
	return Snapshot(from, from+"-snapshot")
}
