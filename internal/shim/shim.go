// Package shim keeps an agent running while the server is away.
//
// Start launches a detached supervisor for a run folder. The supervisor journals the agent's output there and takes
// commands from the one attached Conn. Between it and the agent stands an init process, inside the sandbox if there
// is one. Each of the two kills everything below it when the other dies, and both hold the folder's lock, so a free
// lock means that the run is over. On Windows a job object takes the place of the init.
package shim

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/sandbox"
)

// The files of a run folder.
const (
	journalFile = "journal"
	lockFile    = "shim.lock"
	socketFile  = "shim.sock"
	logFile     = "shim.log"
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
	// GatewaySocket is where connections to GatewayAddress lead; leave it empty for no bridge. The policy mounts its
	// folder, which is not the run folder, and the server may re-create the socket at any time.
	GatewaySocket  string `json:"gatewaySocket"`
	GatewayAddress string `json:"gatewayAddress"`
	// Masked is a secret that the agent holds, and that is replaced wherever its output has it.
	Masked string `json:"masked,omitempty"`
	// Abandon is how long the agent runs with nobody attached. The default is 24 hours.
	Abandon time.Duration `json:"abandon"`
	// Unobserved leaves out the observer of denied writes. They are refused all the same.
	Unobserved bool `json:"unobserved,omitempty"`
}

// JournalPath returns where a folder's journal is.
func JournalPath(dir string) string { return filepath.Join(dir, journalFile) }

// Started reports whether a shim has claimed the folder, alive or not.
func Started(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, journalFile))
	return err == nil
}

// A request goes from a Conn to the supervisor, which answers each with one reply of the kind replyDone. A new
// server talks to the shims of an old one, so these messages can only be extended.
type request struct {
	Op    operation     `json:"op"`
	Key   string        `json:"key,omitempty"`
	Note  []byte        `json:"note,omitempty"`
	Line  []byte        `json:"line"`
	Grace time.Duration `json:"grace,omitempty"`
}

type operation string

const (
	opSend       operation = "send"
	opCloseStdin operation = "closeStdin"
	opStop       operation = "stop"
)

type reply struct {
	Kind  replyKind `json:"kind"`
	Error string    `json:"error,omitempty"`
}

type replyKind string

const (
	replyWake   replyKind = "wake"
	replyDone   replyKind = "done"
	replyFenced replyKind = "fenced"
)

// nudge makes a channel of capacity one ready, without waiting.
func nudge(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
