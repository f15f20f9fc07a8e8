package park

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// InUse reports whether some process works in dir or below it, runs a program from there, or has a file there open: a person's
// shell, editor or server. It sees the processes of this user, and all if that is root.
func InUse(dir string) bool {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		links := []string{process + "/cwd", process + "/exe"}
		descriptors, _ := os.ReadDir(process + "/fd") // This fails for a process that has ended, or is another user's.
		for _, descriptor := range descriptors {
			links = append(links, process+"/fd/"+descriptor.Name())
		}
		for _, link := range links {
			if target, _ := os.Readlink(link); strings.HasPrefix(target+"/", dir+"/") {
				return true
			}
		}
	}
	// Without /proc there is no telling.
	return len(processes) == 0
}

// hasExtendedAttributes reports whether a file has any besides the label that SELinux gives to every new file.
func hasExtendedAttributes(path string) bool {
	const label = "security.selinux\x00"
	var names [len(label)]byte
	size, err := unix.Llistxattr(path, names[:])
	if err != nil {
		return !errors.Is(err, unix.ENOTSUP)
	}
	return size > 0 && string(names[:size]) != label
}
