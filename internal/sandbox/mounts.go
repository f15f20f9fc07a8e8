package sandbox

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
)

const userName = "agent"

// mountKind is bubblewrap's option for a kind of mount.
type mountKind string

const (
	bindWritable mountKind = "--bind"
	bindReadOnly mountKind = "--ro-bind"
	// bindOptional is a read-only mount that is skipped if its source is gone, as when a toolchain is removed while the
	// server runs.
	bindOptional mountKind = "--ro-bind-try"
	symlink      mountKind = "--symlink"
	// overlay is a writable mount that leaves its source as it is. The Policy has a Substitute for it.
	overlay mountKind = "--overlay"
	// mask hides a folder behind an empty one.
	mask mountKind = "--tmpfs"
)

type mount struct {
	kind         mountKind
	source, path string
}

// userHomes returns the home folders of the server's user. It leaves out a shared folder, which some system accounts have as
// their home.
func userHomes() []string {
	homes := []string{os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		homes = append(homes, account.HomeDir)
	}
	var private []string
	for _, home := range homes {
		home = resolved(home)
		shared := slices.Contains([]string{"/", "/tmp", "/usr/bin", "/usr/sbin"}, home) || slices.Contains(systemFolders, home)
		if filepath.IsAbs(home) && exists(home) && !shared && !slices.Contains(private, home) {
			private = append(private, home)
		}
	}
	return private
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
