// Package shim is the server's hold on an agent that keeps running while the server is away.
//
// Start launches a detached dispatch-shim for a run folder. That journals the agent's output there, and takes commands
// from the one attached Conn. It holds the folder's lock until every process of the run is gone. The packages below
// this one make up that program.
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
	// ErrFenced means that a later Attach has taken over.
	ErrFenced = errors.New("another connection has attached to this run")
	// ErrLost means that the shim and its agent are gone, and the journal has no exit record.
	ErrLost = errors.New("the agent's shim died before it recorded an exit")
)

// Spec says what a shim runs. It travels through pipes and is never written to disk.
type Spec struct {
	Command sandbox.Command `json:"command"`
	// GatewaySocket is where connections to Command.Gateway lead; leave it empty for no bridge. The policy mounts its
	// folder, which is not the run folder, and the server may re-create the socket at any time.
	GatewaySocket string `json:"gatewaySocket"`
	// Secrets are values that the agent holds, and that are masked wherever its output has them.
	Secrets []string `json:"secrets,omitempty"`
	// Abandon is how long the agent runs with nobody attached. The default is 24 hours.
	Abandon time.Duration `json:"abandon"`
	// Unobserved leaves out the observer of denied writes. They are refused all the same.
	Unobserved bool `json:"unobserved,omitempty"`
	// Cgroup is the folder below which the run gets a cgroup, if the host has one to give.
	Cgroup string `json:"cgroup,omitempty"`
	// Host is where the run counts towards the host's total. Its own limits are the Command's.
	Host usage.Host `json:"host,omitzero"`
}

// JournalPath returns where a folder's journal is.
func JournalPath(dir string) string { return filepath.Join(dir, wire.JournalFile) }

// Started reports whether a shim has claimed the folder, alive or not.
func Started(dir string) bool {
	_, err := os.Stat(JournalPath(dir))
	return err == nil
}
