package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Policy says what one process may use. All paths are absolute, and are the same inside as on the host.
type Policy struct {
	// Alias, where the sandbox has mounts of its own, shows a folder at a second path too. The process starts under that path.
	Alias Alias `json:"alias,omitzero"`
	// Dir is the working directory; the default is the root.
	Dir string
	// Writable and ReadOnly must exist. Where they are nested, the deeper path decides. A path that is in both is read-only.
	Writable, ReadOnly []string
	// Substitutes take the place of some of the Writable folders.
	Substitutes []Substitute `json:"-"`
	// Home and Temp are writable, and are created if missing. Either may be empty.
	Home, Temp string
	// Env holds KEY=VALUE pairs to add to the allow-listed environment. PATH and the loader's LD_* variables are refused.
	Env []string
	// UserEnv holds pairs that a user or a repo has chosen. They win over Env, and may set any variable, since they take
	// effect only inside the sandbox.
	UserEnv []string `json:"-"`
	// Terminal lets the process keep the caller's controlling terminal, but not inject input into it. Only Command supports
	// it.
	Terminal bool
	// Gateway is the address from GatewayAddress, which the process may connect to.
	Gateway string `json:",omitempty"`
	// Ports are further ports of the loopback that it may listen on or connect to, where that is the host's loopback.
	Ports []int `json:"-"`
	// Surroundings are set up before the process starts.
	Surroundings Surroundings `json:"-"`
	// Door is a listening socket on which the shim takes the requests of package door. Only Command supports it: an agent's
	// shim has a door of its own.
	Door *os.File `json:"-"`
	// Limits bound the process and all that it starts.
	Limits run.ResourceLimits `json:",omitzero"`
}

func (p Policy) writable() []string {
	paths := slices.Clone(p.Writable)
	for _, path := range []string{p.Home, p.Temp} {
		if path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

func (p Policy) paths() []string { return append(p.writable(), p.ReadOnly...) }

// prepare validates the policy, and creates its Home and Temp.
func (p Policy) prepare() error {
	for _, pair := range p.Env {
		key, _, found := strings.Cut(pair, "=")
		if !found || key == "" || strings.ContainsRune(pair, 0) {
			return errors.New("an environment entry is not of the form KEY=VALUE")
		}
		// Bubblewrap is started with this environment, so LD_PRELOAD and the like would run code outside the sandbox.
		if key == "PATH" || strings.HasPrefix(key, "LD_") {
			return fmt.Errorf("%s cannot be set for a run; toolchains come from the server's PATH", key)
		}
	}
	for _, pair := range p.UserEnv {
		if !strings.Contains(pair, "=") || strings.ContainsRune(pair, 0) {
			return errors.New("a user's variable is not of the form KEY=VALUE")
		}
	}
	for _, path := range p.paths() {
		if !filepath.IsAbs(path) {
			return fmt.Errorf("sandbox path %q is not absolute", path)
		}
		for _, top := range p.writable() {
			if err := refuseLinks(filepath.Clean(top), filepath.Clean(path)); err != nil {
				return err
			}
		}
	}
	for _, path := range []string{p.Home, p.Temp} {
		if path == "" {
			continue
		}
		if err := os.MkdirAll(path, 0o700); err != nil {
			return fmt.Errorf("make a folder for the sandbox: %w", err)
		}
	}
	return nil
}

// refuseLinks fails if any part of path below the writable folder top is a symlink. An agent could have left one there, to
// have any folder of the host mounted into its next sandbox.
func refuseLinks(top, path string) error {
	for ; path != top && within(top, path); path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("%s is a symbolic link in a folder that agents can write, so it is not mounted; remove it", path)
		}
	}
	return nil
}

// within reports whether path is top or lies below it. Both must be clean paths.
func within(top, path string) bool {
	const separator = string(filepath.Separator)
	return path == top || strings.HasPrefix(path, strings.TrimSuffix(top, separator)+separator)
}

// resolved returns path with its symlinks resolved, or only cleaned if it does not exist.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}

// Alias is a second path for a folder and all that is mounted in it. The zero value changes no path.
type Alias struct {
	Path string `json:"path"`
	As   string `json:"as"`
}

// Inside returns the second path of a path of the host.
func (a Alias) Inside(path string) string { return move(path, a.Path, a.As) }

// OnHost undoes Inside.
func (a Alias) OnHost(path string) string { return move(path, a.As, a.Path) }

func move(path, from, to string) string {
	if from == "" || !within(from, path) {
		return path
	}
	return to + path[len(from):]
}
