package shim

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// effect is what a system call does to the file that it names.
type effect uint8

const (
	opens effect = iota
	creates
	removes
	replaces
	changes
)

// operand is one path of a system call, given by the positions of its arguments.
type operand struct {
	effect effect
	// folder is the descriptor that a relative path starts from, or cwd.
	folder, path int
}

const cwd = -1

// call is a system call that writes to a path. Changes of time and owner are left out: git touches the objects that
// it borrows from a read-only mirror at every commit.
type call struct {
	name     string
	operands []operand
	// flags is the position of open's flags, if there are any. With indirect, they are behind a pointer.
	flags    int
	indirect bool
}

const writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

func watchedCalls() map[uint32]call {
	calls := map[uint32]call{
		unix.SYS_OPENAT:    {name: "openat", operands: []operand{{opens, 0, 1}}, flags: 2},
		unix.SYS_OPENAT2:   {name: "openat2", operands: []operand{{opens, 0, 1}}, flags: 2, indirect: true},
		unix.SYS_MKDIRAT:   {name: "mkdirat", operands: []operand{{creates, 0, 1}}},
		unix.SYS_MKNODAT:   {name: "mknodat", operands: []operand{{creates, 0, 1}}},
		unix.SYS_SYMLINKAT: {name: "symlinkat", operands: []operand{{creates, 1, 2}}},
		unix.SYS_LINKAT:    {name: "linkat", operands: []operand{{creates, 2, 3}}},
		unix.SYS_UNLINKAT:  {name: "unlinkat", operands: []operand{{removes, 0, 1}}},
		unix.SYS_RENAMEAT2: {name: "renameat2", operands: []operand{{removes, 0, 1}, {replaces, 2, 3}}},
		unix.SYS_FCHMODAT:  {name: "fchmodat", operands: []operand{{changes, 0, 1}}},
		unix.SYS_TRUNCATE:  {name: "truncate", operands: []operand{{changes, cwd, 0}}},
	}
	maps.Copy(calls, nativeCalls)
	return calls
}

// filter stops the calls for the observer, and lets all else pass in the kernel: opens for reading, and the calls of
// 32-bit programs, which have other numbers.
func filter(calls map[uint32]call) []unix.SockFilter {
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equal  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		anyBit = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
		// Offsets in struct seccomp_data.
		numberAt, archAt, argumentsAt = 0, 4, 16
	)
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	notify := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	program := []unix.SockFilter{{Code: load, K: archAt}, {Code: equal, K: nativeArch, Jt: 1}, allow, {Code: load, K: numberAt}}
	for _, number := range slices.Sorted(maps.Keys(calls)) {
		verdict := []unix.SockFilter{notify}
		if c := calls[number]; c.flags != 0 && !c.indirect {
			verdict = []unix.SockFilter{{Code: load, K: uint32(argumentsAt + 8*c.flags)}, {Code: anyBit, K: writeFlags, Jf: 1}, notify, allow}
		}
		program = append(append(program, unix.SockFilter{Code: equal, K: number, Jf: uint8(len(verdict))}), verdict...)
	}
	return append(program, allow)
}
