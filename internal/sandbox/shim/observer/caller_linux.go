package observer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// caller is a thread that the kernel holds in a system call. Its paths are reached through /proc and are never cleaned, so
// that their symlinks and ".." parts resolve just as they will for the call itself.
type caller struct {
	notification
	buffer [unix.PathMax]byte
}

func (c *caller) proc() string { return "/proc/" + strconv.Itoa(int(c.thread)) }

func (c *caller) argv() []string {
	line, _ := os.ReadFile(c.proc() + "/cmdline") // A process that has ended has no arguments.
	return strings.Split(string(line), "\x00")
}

// read returns up to size bytes of the caller's memory. It returns nothing if the process has made itself unreadable.
func (c *caller) read(address uint64, size int) []byte {
	local := unix.Iovec{Base: &c.buffer[0]}
	local.SetLen(size)
	n, err := unix.ProcessVMReadv(int(c.thread), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if err != nil {
		return nil
	}
	return c.buffer[:n]
}

// locate returns the path that the call opens, in a form that the observer can use, or "" if it cannot be read.
func (c *caller) locate(call call) string {
	name, _, whole := bytes.Cut(c.read(c.args[call.path], 256), []byte{0})
	if !whole {
		name, _, whole = bytes.Cut(c.read(c.args[call.path], len(c.buffer)), []byte{0})
	}
	if !whole || len(name) == 0 {
		return ""
	}
	start := "/cwd/"
	if call.folder != none && int32(c.args[call.folder]) != unix.AT_FDCWD {
		start = "/fd/" + strconv.Itoa(int(int32(c.args[call.folder]))) + "/"
	}
	return c.from(c.proc()+start, string(name))
}

// from returns the observer's path for a name that the caller resolves from folder.
func (c *caller) from(folder, name string) string {
	if own, found := strings.CutPrefix(name, "/proc/self/"); found {
		return c.proc() + "/" + own
	}
	if path.IsAbs(name) {
		return c.proc() + "/root" + name
	}
	return folder + name
}

func (c *caller) openFlags(call call) uint64 {
	switch {
	case call.flags == none:
		return unix.O_WRONLY | unix.O_CREAT
	case !call.indirect:
		return c.args[call.flags]
	}
	if how := c.read(c.args[call.flags], 8); len(how) == 8 {
		return binary.NativeEndian.Uint64(how)
	}
	return 0
}

// refused returns the file that the call opens, and whether a read-only mount is about to refuse it. It reports false for a
// call that would also fail on a writable mount, such as creating a file that exists with O_EXCL.
func (c *caller) refused(call call) (file string, refused bool) {
	flags := c.openFlags(call)
	if flags&writeFlags == 0 || flags&unix.O_PATH != 0 {
		return "", false
	}
	file = c.locate(call)
	if file == "" {
		return "", false
	}
	exclusive := flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL
	if !exclusive && flags&unix.O_NOFOLLOW == 0 {
		file = c.follow(file)
	}
	var status unix.Stat_t
	err := unix.Lstat(file, &status)
	if err == nil {
		// Devices, pipes and sockets can be written on any mount.
		stored := status.Mode&unix.S_IFMT == unix.S_IFREG || flags&unix.O_TMPFILE == unix.O_TMPFILE
		var mount unix.Statfs_t
		return file, stored && !exclusive && unix.Statfs(file, &mount) == nil && mount.Flags&unix.ST_RDONLY != 0
	}
	if !errors.Is(err, unix.ENOENT) || flags&unix.O_CREAT == 0 {
		return "", false
	}
	// The file would be created, so judge by the nearest folder above it that exists. If folders are missing in between, it
	// is a denial only on the tmpfs of the sandbox's root and masks, where a missing folder is one that the sandbox hides.
	for folder, missing := file, false; folder != "/"; missing = true {
		folder, _ = split(folder)
		var mount unix.Statfs_t
		if unix.Statfs(folder, &mount) == nil {
			return file, mount.Flags&unix.ST_RDONLY != 0 && (!missing || mount.Type == unix.TMPFS_MAGIC)
		}
	}
	return "", false
}

// follow resolves the symlinks in the last part of a path, even if their target does not exist.
func (c *caller) follow(file string) string {
	const maxLinks = 40
	for range maxLinks {
		n, err := unix.Readlink(file, c.buffer[:])
		if err != nil {
			break
		}
		folder, _ := split(file)
		file = c.from(folder, string(c.buffer[:n]))
	}
	return file
}

func split(file string) (folder, name string) { return path.Split(strings.TrimRight(file, "/")) }

// realPath returns a file's absolute path inside the sandbox, with symlinks resolved. Its last parts need not exist.
func realPath(file string) string {
	for rest := ""; file != "/"; {
		folder, name := split(file)
		file = folder
		rest = path.Join(name, rest)
		if fd, err := unix.Open(folder, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			found, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
			if errors.Join(err, unix.Close(fd)) != nil {
				break
			}
			return path.Join(found, rest)
		}
	}
	return ""
}
