package changes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const watchedEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
	unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

// Watcher is an inotify instance. Nothing reads it between calls of Drain, so it costs no CPU, and Drain gets every event
// that came before the call. A library that reads in the background could not promise that.
type Watcher struct {
	top     string
	fd      int
	folders map[int32]string
}

// Watch starts a watcher, which watches no folder yet. The caller must close it.
func Watch(top string) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("start inotify: %w", err)
	}
	return &Watcher{top: top, fd: fd, folders: map[int32]string{}}, nil
}

// Add watches the entries of one folder, and reports whether it was not watched under that name before.
func (w *Watcher) Add(folder string) (isNew bool, err error) {
	descriptor, err := unix.InotifyAddWatch(w.fd, filepath.Join(w.top, folder), watchedEvents)
	if err != nil {
		return false, &fs.PathError{Op: "watch", Path: folder, Err: err}
	}
	isNew = w.folders[int32(descriptor)] != folder
	w.folders[int32(descriptor)] = folder
	return isNew, nil
}

// Drain returns what has changed since its last call.
func (w *Watcher) Drain() Batch {
	var batch Batch
	buffer := make([]byte, 64<<10)
	for {
		n, err := unix.Read(w.fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			batch.Lost = batch.Lost || !errors.Is(err, unix.EAGAIN)
			slices.Sort(batch.Files)
			batch.Files = slices.Compact(batch.Files)
			return batch
		}
		for events := buffer[:n]; len(events) > 0; {
			// An event is its watch, its mask, a cookie and the length of its name, of four bytes each, and then that name.
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
			w.note(&batch, int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:]), name)
			events = events[end:]
		}
	}
}

func (w *Watcher) note(batch *Batch, descriptor int32, mask uint32, name string) {
	changed := path.Join(w.folders[descriptor], name)
	switch {
	case mask&unix.IN_IGNORED != 0:
		delete(w.folders, descriptor)
	case mask&unix.IN_Q_OVERFLOW != 0:
		batch.Lost = true
	case mask&unix.IN_ISDIR == 0:
		batch.Files = append(batch.Files, changed)
	case mask&unix.IN_CREATE != 0:
		batch.Folders = append(batch.Folders, changed)
	case mask&(unix.IN_MOVE|unix.IN_ATTRIB) != 0:
		batch.Lost = true
	}
}

// Close stops watching.
func (w *Watcher) Close() { _ = unix.Close(w.fd) }
