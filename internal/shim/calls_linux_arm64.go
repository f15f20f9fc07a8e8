package shim

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

var nativeCalls = map[uint32]call{
	unix.SYS_RENAMEAT: {name: "renameat", operands: []operand{{removes, 0, 1}, {replaces, 2, 3}}},
}
