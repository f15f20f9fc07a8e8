package observer

import (
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// call describes a system call that opens a file. Its numbers are the positions of its arguments, or none if it lacks one.
type call struct {
	name string
	// folder is the descriptor that a relative path starts from.
	folder, path, flags int
	// indirect means that the flags are behind a pointer.
	indirect bool
}

const (
	none       = -1
	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
)

var calls = map[uint32]call{
	unix.SYS_OPENAT:  {name: "openat", folder: 0, path: 1, flags: 2},
	unix.SYS_OPENAT2: {name: "openat2", folder: 0, path: 1, flags: 2, indirect: true},
}

// architectures maps GOARCH to seccomp's id for it. On any other architecture the filter matches no call, so nothing is
// reported.
var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// filter returns the seccomp program that hands each open for writing to the observer. Everything else passes without
// leaving the kernel: opens for reading, other calls, and the calls of 32-bit programs, which have other numbers.
func filter() []unix.SockFilter {
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equal  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		anyBit = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
		// Offsets in struct seccomp_data.
		numberAt, archAt, argumentsAt = 0, 4, 16
	)
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	notify := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	program := []unix.SockFilter{{Code: load, K: archAt}, {Code: equal, K: architectures[runtime.GOARCH], Jt: 1}, allow, {Code: load, K: numberAt}}
	for _, number := range slices.Sorted(maps.Keys(calls)) {
		verdict := []unix.SockFilter{notify}
		if c := calls[number]; c.flags != none && !c.indirect {
			verdict = []unix.SockFilter{{Code: load, K: uint32(argumentsAt + 8*c.flags)}, {Code: anyBit, K: writeFlags, Jf: 1}, notify, allow}
		}
		program = append(append(program, unix.SockFilter{Code: equal, K: number, Jf: uint8(len(verdict))}), verdict...)
	}
	return append(program, allow)
}
