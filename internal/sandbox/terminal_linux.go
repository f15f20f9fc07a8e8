package sandbox

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// openTerminalFilter returns a file with a seccomp program. It refuses the two ioctls by which a process could inject input
// into its controlling terminal, and so into the user's own shell. It also refuses the system calls of other architectures,
// in which ioctl has another number.
func (s *Sandbox) openTerminalFilter() (*os.File, error) {
	arch, known := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !known {
		return nil, fmt.Errorf("a sandboxed terminal is not supported on %s", runtime.GOARCH)
	}
	const (
		load    = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equal   = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		atLeast = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
		x32Bit  = 0x40000000
		// Offsets in struct seccomp_data.
		numberAt, archAt, requestAt = 0, 4, 24
	)
	program, err := binary.Append(nil, binary.NativeEndian, []unix.SockFilter{
		{Code: load, K: archAt},
		{Code: equal, K: arch, Jf: 7},
		{Code: load, K: numberAt},
		{Code: atLeast, K: x32Bit, Jt: 5},
		{Code: equal, K: unix.SYS_IOCTL, Jf: 3},
		{Code: load, K: requestAt},
		{Code: equal, K: unix.TIOCSTI, Jt: 2},
		{Code: equal, K: unix.TIOCLINUX, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	})
	if err != nil {
		return nil, err
	}
	if err := s.writeOwnFile("terminal.bpf", string(program)); err != nil {
		return nil, err
	}
	return os.Open(s.ownFile("terminal.bpf"))
}
