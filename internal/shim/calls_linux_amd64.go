package shim

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

var nativeCalls = map[uint32]call{
	unix.SYS_OPEN:     {name: "open", operands: []operand{{opens, cwd, 0}}, flags: 1},
	unix.SYS_CREAT:    {name: "creat", operands: []operand{{opens, cwd, 0}}},
	unix.SYS_MKDIR:    {name: "mkdir", operands: []operand{{creates, cwd, 0}}},
	unix.SYS_MKNOD:    {name: "mknod", operands: []operand{{creates, cwd, 0}}},
	unix.SYS_SYMLINK:  {name: "symlink", operands: []operand{{creates, cwd, 1}}},
	unix.SYS_LINK:     {name: "link", operands: []operand{{creates, cwd, 1}}},
	unix.SYS_UNLINK:   {name: "unlink", operands: []operand{{removes, cwd, 0}}},
	unix.SYS_RMDIR:    {name: "rmdir", operands: []operand{{removes, cwd, 0}}},
	unix.SYS_RENAME:   {name: "rename", operands: []operand{{removes, cwd, 0}, {replaces, cwd, 1}}},
	unix.SYS_RENAMEAT: {name: "renameat", operands: []operand{{removes, 0, 1}, {replaces, 2, 3}}},
	unix.SYS_CHMOD:    {name: "chmod", operands: []operand{{changes, cwd, 0}}},
}
