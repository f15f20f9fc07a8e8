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
	// bindOptional survives a toolchain that is removed while the server runs.
	bindOptional mountKind = "--ro-bind-try"
	symlink      mountKind = "--symlink"
	mask         mountKind = "--tmpfs"
)

type mount struct {
	kind         mountKind
	source, path string
}

// userHomes leaves out the shared folders that system accounts have for a home.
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
