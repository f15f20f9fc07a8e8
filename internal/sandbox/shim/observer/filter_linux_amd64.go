package observer

import "golang.org/x/sys/unix"

// Only this architecture still has the calls that take no folder.
func init() {
	calls[unix.SYS_OPEN] = call{name: "open", folder: none, path: 0, flags: 1}
	calls[unix.SYS_CREAT] = call{name: "creat", folder: none, path: 0, flags: none}
}
