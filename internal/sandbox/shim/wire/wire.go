// Package wire is what the server and a shim agree on: the files of a run folder, and the messages on its socket. A
// new server talks to the shims of an old one, so these can only be extended.
package wire

import "time"

// The files of a run folder.
const (
	JournalFile = "journal"
	LockFile    = "shim.lock"
	SocketFile  = "shim.sock"
	LogFile     = "shim.log"
)

// Request goes from the server to the supervisor, which answers each with one Reply of the kind Done.
type Request struct {
	Op    Operation     `json:"op"`
	Key   string        `json:"key,omitempty"`
	Note  []byte        `json:"note,omitempty"`
	Line  []byte        `json:"line"`
	Grace time.Duration `json:"grace,omitempty"`
}

// Operation is what a Request asks for.
type Operation string

// Each operation is a method of shim.Conn.
const (
	Send       Operation = "send"
	CloseStdin Operation = "closeStdin"
	Stop       Operation = "stop"
)

// Reply goes from the supervisor to the server.
type Reply struct {
	Kind  ReplyKind `json:"kind"`
	Error string    `json:"error,omitempty"`
}

// ReplyKind tells replies apart.
type ReplyKind string

const (
	// Wake greets a connection, and later says that the journal has grown.
	Wake ReplyKind = "wake"
	// Done answers a Request.
	Done ReplyKind = "done"
	// Fenced says that a later connection has taken over.
	Fenced ReplyKind = "fenced"
)

// Nudge passes a Wake on: it makes a channel of capacity one ready, without waiting.
func Nudge(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
