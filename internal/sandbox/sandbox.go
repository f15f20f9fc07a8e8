// Package sandbox decides what a process of a run can see: its folders, the host's toolchains and an
// allow-listed environment. Bubblewrap enforces it on Linux, and Seatbelt on macOS.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Config holds the settings that are the same for every sandbox of a server.
type Config struct {
	// Off runs processes directly on the host, with only the environment filtered.
	Off bool
	// DataDir is the server's data folder. It is hidden from every sandbox, except for the paths that a Policy names.
	DataDir string
	// Shim is the path of dispatch-shim, which Wrap needs.
	Shim string
}

// Sandbox builds commands that run confined. It is safe for concurrent use.
type Sandbox struct {
	config Config
	// program is the path of bwrap or sandbox-exec.
	program string
	// env is the part of the environment that every command gets.
	env  []string
	view view
}

// Open finds the host's toolchains, and checks that the sandbox works by running a command in it.
func Open(ctx context.Context, config Config) (*Sandbox, error) {
	if config.DataDir == "" {
		return nil, errors.New("the sandbox needs the path of the data folder")
	}
	for _, path := range []*string{&config.DataDir, &config.Shim} {
		if *path == "" {
			continue
		}
		absolute, err := filepath.Abs(*path)
		if err != nil {
			return nil, err
		}
		*path = absolute
	}
	if err := SealDescriptors(); err != nil {
		return nil, err
	}
	s := &Sandbox{config: config, env: hostEnv()}
	if config.Off {
		return s, nil
	}
	var err error
	if s.program, err = findBackend(); err != nil {
		return nil, fmt.Errorf("no sandbox: %w. %s", err, remedy)
	}
	s.view.dataDir = resolved(s.config.DataDir)
	s.view.homes = userHomes()
	if err := s.buildView(); err != nil {
		return nil, fmt.Errorf("prepare the sandbox: %w", err)
	}
	if err := s.probe(ctx); err != nil {
		return nil, fmt.Errorf("no sandbox: %s cannot start here: %w. %s", backend, err, remedy)
	}
	return s, nil
}

func (s *Sandbox) probe(ctx context.Context) error {
	home := s.ownFile("probe")
	cmd, err := s.Command(ctx, Policy{Home: home}, "/bin/sh", "-c", ":")
	if err != nil {
		return err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s (%w)", strings.TrimSpace(string(out)), err)
	}
	return nil
}

// Name returns "bubblewrap", "seatbelt" or "off".
func (s *Sandbox) Name() string {
	if s.Enabled() {
		return backend
	}
	return "off"
}

// Enabled reports whether processes are really confined.
func (s *Sandbox) Enabled() bool { return !s.config.Off }

// HomeInside returns the path at which the process sees p.Home, which is the same as on the host. It cannot be mounted at
// the user's home: toolchains are mounted below that, and no mount point may lie in a folder that the agent controls.
func (s *Sandbox) HomeInside(p Policy) string {
	if p.Home == "" {
		return "/nonexistent"
	}
	return filepath.Clean(p.Home)
}

// GatewayAddress returns the loopback address at which a run's agent reaches the gateway, through the shim's bridge.
func (s *Sandbox) GatewayAddress() (string, error) {
	if s.OwnNetwork() {
		return fmt.Sprint("127.0.0.1:", run.GatewayPort), nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("find a free port for the gateway: %w", err)
	}
	return listener.Addr().String(), listener.Close()
}

// ownFile returns the path of a file that this package keeps in the data folder.
func (s *Sandbox) ownFile(name string) string {
	return filepath.Join(s.config.DataDir, "sandbox", name)
}

// writeOwnFile writes such a file, unless it already has that content. That lets a server restart on a full disk.
func (s *Sandbox) writeOwnFile(name, content string) error {
	path := s.ownFile(name)
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}

// rootsStandIn is the user id, and the group id, that a sandbox's processes have when the server runs as root.
const rootsStandIn = 1000

// OwnerInside returns the user and group id that the server's files appear to have in a sandbox, if that differs from their own.
func (s *Sandbox) OwnerInside() (id uint32, differs bool) {
	return rootsStandIn, s.Enabled() && namespaces && os.Getuid() == 0
}
