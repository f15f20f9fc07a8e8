//go:build linux || darwin

package disk

import (
	"io/fs"
	"syscall"
)

// StatusOf reads what os.Lstat returned.
func StatusOf(info fs.FileInfo) Status {
	s := info.Sys().(*syscall.Stat_t)
	return Status{
		Device: uint64(s.Dev), Inode: s.Ino, Links: uint64(s.Nlink), //nolint:unconvert // their types vary by system
		User: s.Uid, Group: s.Gid, Bytes: s.Blocks * 512, Changed: changed(s),
	}
}

// Room returns how many bytes of dir's filesystem an ordinary user can still fill, and its size.
func Room(dir string) (free, total uint64, err error) {
	var s syscall.Statfs_t
	err = syscall.Statfs(dir, &s)
	return s.Bavail * uint64(s.Bsize), s.Blocks * uint64(s.Bsize), err
}
