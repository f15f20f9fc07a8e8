//go:build linux || darwin

package disk

import (
	"io/fs"
	"syscall"
)

// StatusOf extracts the Status from a result of os.Lstat or os.Stat.
func StatusOf(info fs.FileInfo) Status {
	stat := info.Sys().(*syscall.Stat_t)
	return Status{
		Device:  uint64(stat.Dev), //nolint:unconvert // Its type varies by system.
		Inode:   stat.Ino,
		Links:   uint64(stat.Nlink), //nolint:unconvert // Its type varies by system.
		User:    stat.Uid,
		Group:   stat.Gid,
		Bytes:   stat.Blocks * 512,
		Changed: changeTime(stat),
	}
}

// Room returns how many bytes of dir's filesystem an ordinary user can still fill, and the filesystem's size.
func Room(dir string) (free, total uint64, err error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return 0, 0, err
	}
	return stat.Bavail * uint64(stat.Bsize), stat.Blocks * uint64(stat.Bsize), nil
}
