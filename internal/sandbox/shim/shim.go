// Package shim lets the server start and control an agent that keeps running while the server is down.
//
// Start launches a detached dispatch-shim process for a run's folder. The shim writes the agent's output to a journal in
// that folder, and takes commands from the one Conn that is attached. It holds the folder's lock until every process of the
// run is gone. A server that restarts calls Attach again, and reads the journal from its start.
//
// This package is the server's side. The packages below it make up the dispatch-shim program: start at supervisor.
package shim

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

var (
	// ErrFenced means that a later Attach has taken over, so this Conn can no longer be used.
	ErrFenced = errors.New("another connection has attached to this run")
	// ErrLost means that the shim and its agent are gone, and the journal has no exit record.
	ErrLost = errors.New("the agent's shim died before it recorded an exit")
)

// Spec says what a shim runs. It holds secrets, so it is sent through pipes and never written to disk.
type Spec struct {
	Command sandbox.Command `json:"command"`
	// GatewaySocket is the Unix socket to which connections to Command.Gateway are forwarded. If it is empty, there is no
	// bridge. The sandbox's policy must mount its folder, which must not be the run's folder. The server may recreate the
	// socket at any time.
	GatewaySocket string `json:"gatewaySocket"`
	// Secrets are values that the agent holds. They are masked wherever they appear in its output.
	Secrets []string `json:"secrets,omitempty"`
	// Fingerprints identify the secrets of the space's earlier runs, which are masked too.
	Fingerprints string `json:"fingerprints,omitempty"`
	// Abandon is how long the agent may run with no Conn attached, before the shim stops it. The default is 24 hours.
	Abandon time.Duration `json:"abandon"`
	// Unobserved turns off the reports of denied writes. The sandbox still refuses those writes.
	Unobserved bool `json:"unobserved,omitempty"`
	// Cgroup is the folder below which the run gets a cgroup. It is empty if the host cannot delegate one.
	Cgroup string `json:"cgroup,omitempty"`
	// Host holds the limits that all of the host's runs share. The run's own limits are in Command.
	Host usage.Host `json:"host,omitzero"`
}

// JournalPath returns the path of the journal in a run's folder.
func JournalPath(dir string) string { return filepath.Join(dir, wire.JournalFile) }

// DoorPath returns the path of the socket at which package door reaches into a run's sandbox.
func DoorPath(dir string) string { return filepath.Join(dir, wire.DoorFile) }

// Started reports whether a shim has ever claimed the folder, whether or not it is still alive.
func Started(dir string) bool {
	_, err := os.Stat(JournalPath(dir))
	return err == nil
}
