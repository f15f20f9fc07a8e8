// Package wire defines what the server and a shim agree on: the files in a run's folder, and the messages on the shim's
// socket. After an upgrade, a new server talks to shims that the old one started, so these may only be extended.
package wire

import "time"

// The files of a run folder.
const (
	JournalFile = "journal"
	LockFile    = "shim.lock"
	SocketFile  = "shim.sock"
	// DoorFile is the socket of package door. The shims of data format 1 have none.
	DoorFile = "door.sock"
	LogFile  = "shim.log"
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

// ReplyKind is the type of a Reply.
type ReplyKind string

const (
	// Wake is the first reply on a new connection. After that it says that the journal has grown.
	Wake ReplyKind = "wake"
	// Done answers a Request.
	Done ReplyKind = "done"
	// Fenced says that a later connection has taken over.
	Fenced ReplyKind = "fenced"
)

// Notify signals a channel of capacity one without blocking. Signals that have not been received yet merge into one.
func Notify(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
