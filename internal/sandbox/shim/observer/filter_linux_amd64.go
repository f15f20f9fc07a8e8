package observer

import "golang.org/x/sys/unix"

// Of the supported architectures, only amd64 still has the older calls that take no folder descriptor.
func init() {
	calls[unix.SYS_OPEN] = call{name: "open", folder: none, path: 0, flags: 1}
	calls[unix.SYS_CREAT] = call{name: "creat", folder: none, path: 0, flags: none}
}
