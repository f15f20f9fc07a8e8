package btrfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/btrfs.h and linux/btrfs_tree.h.
const (
	snapCreate   = 0x50009401
	subvolCreate = 0x5000940e
	snapDestroy  = 0x5000940f
	rootInode    = 256
)

type volArgs struct {
	fd   int64
	name [4088]byte
}

// Create makes an empty subvolume. It needs no privilege.
func Create(path string) error { return call(subvolCreate, path, 0) }

// Snapshot takes a writable snapshot of the subvolume from, which the user must own, at the new path to.
// Its files keep their inode numbers and times.
func Snapshot(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	return errors.Join(call(snapCreate, to, source.Fd()), source.Close())
}

// Destroy deletes a folder in one step if it is a subvolume, and reports whether it did. That needs root, or the mount
// option user_subvol_rm_allowed. Otherwise the caller can still empty the subvolume, and remove it like a folder.
func Destroy(path string, info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Ino == rootInode && call(snapDestroy, path, 0) == nil
}

// call makes a btrfs ioctl on the parent folder of path, with the last part of path as its name argument.
func call(request uintptr, path string, fd uintptr) (err error) {
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, parent.Close()) }()
	var volume unix.Statfs_t
	if err := unix.Fstatfs(int(parent.Fd()), &volume); err != nil {
		return err
	}
	if uint32(volume.Type) != unix.BTRFS_SUPER_MAGIC {
		return errors.ErrUnsupported
	}
	args := volArgs{fd: int64(fd)}
	copy(args.name[:len(args.name)-1], filepath.Base(path))
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, parent.Fd(), request, uintptr(unsafe.Pointer(&args)))
	switch errno {
	case 0:
		return nil
	case unix.EPERM, unix.ENOTTY:
		return errors.Join(errors.ErrUnsupported, errno)
	default:
		return &fs.PathError{Op: "btrfs ioctl", Path: path, Err: errno}
	}
}
