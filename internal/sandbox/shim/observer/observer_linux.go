package observer

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	thread uint32
	_      uint32
	number uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	_     int32
	flags uint32
}

// observer looks at each open for writing before the kernel carries it out. It only reports: every call goes on unchanged,
// and it is the mounts that refuse it.
type observer struct {
	listener uintptr
	tally    *tally
	denials  chan<- journal.Denial
}

// Start reports the denied writes of all processes that the calling thread starts from now on. The goroutine must be locked
// to its thread, and the channel must have room for MaxDenials. Start fails, and changes nothing, on a Linux before 5.19 or
// under another observer.
func Start(denials chan<- journal.Denial) error {
	o := observer{tally: newTally(), denials: denials}
	program := filter()
	// With WAIT_KILLABLE_RECV, a signal cannot interrupt a call that the observer has taken up.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	o.listener = listener
	// This flag makes the caller and the observer take turns on one CPU. Kernels before 6.6 refuse it, and are only slower.
	_ = unix.IoctlSetInt(int(listener), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	go o.serve()
	return nil
}

// serve answers the kernel's notifications. It never returns, and the listener is never closed, because either would stop
// every write in the sandbox.
func (o *observer) serve() {
	var caller caller
	for {
		caller.notification = notification{}
		if !o.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&caller.notification)) {
			continue
		}
		if !o.tally.full() {
			o.inspect(&caller)
		}
		o.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response{id: caller.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
	}
}

func (o *observer) inspect(caller *caller) {
	call := calls[caller.number]
	file, refused := caller.refused(call)
	if !refused {
		return
	}
	path := realPath(file)
	if path == "" || optional(path, caller.argv) {
		return
	}
	// If the caller has stopped waiting, its thread id may have been reused, and what was read may be another's.
	if !o.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&caller.id)) {
		return
	}
	if o.tally.admit(path) {
		o.denials <- journal.Denial{Call: call.name, Path: path, Last: o.tally.full()}
	}
}

// control makes an ioctl on the listener, and repeats it after a passing error. It reports false if the caller has stopped
// waiting.
func (o *observer) control(request uintptr, argument unsafe.Pointer) bool {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, o.listener, request, uintptr(argument))
		switch {
		case errno == 0 || errors.Is(errno, unix.ENOENT):
			return errno == 0
		case !errors.Is(errno, unix.EINTR):
			time.Sleep(time.Millisecond)
		}
	}
}
