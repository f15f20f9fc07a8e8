// Package journal is the append-only file in which a shim records all that its agent writes and is sent. After an upgrade, a
// new server reads the journals of old shims, so the format may only be extended.
package journal

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Kind is the type of a record. The values are stored in journals, and must not change.
type Kind uint8

// The kinds of record. A journal has no KindStart if the agent never ran. KindExit is always its last record.
const (
	KindStart Kind = iota + 1
	KindStdout
	KindStderr
	KindInput
	KindExit
	KindDenial
	KindLimit
	// KindResources is written once, when no process of the run is left.
	KindResources
	KindService
)

// Record is one entry of a journal.
type Record struct {
	Kind Kind
	Time time.Time
	// End is the journal offset just after this record.
	End int64
	// Data is one line of output, without its newline. For KindInput it is the note that was given to Send.
	Data []byte
	// Key is the key given to Send.
	Key string
	// Cut counts the bytes dropped from the end of an over-long line.
	Cut int64
	// PID is the host pid of the agent, or of its sandbox.
	PID  int
	Exit *Exit
	// Denial is reported by the sandbox's init. It never comes from the agent's output, so the agent cannot forge one.
	Denial *Denial
	// Limit, Resources and Service are reported by the shim too.
	Limit     *LimitHit
	Resources *run.Resources
	Service   *ServiceReport
}

// payload returns a pointer to the field that is stored as JSON in place of Data, or nil if the kind has none.
func (r *Record) payload() any {
	switch r.Kind {
	case KindExit:
		return &r.Exit
	case KindDenial:
		return &r.Denial
	case KindLimit:
		return &r.Limit
	case KindResources:
		return &r.Resources
	case KindService:
		return &r.Service
	}
	return nil
}

// Exit says how an agent ended.
type Exit struct {
	// Code is the exit status, or 128 plus the number of the signal.
	Code int `json:"code"`
	// Signal is a name such as "SIGKILL".
	Signal string `json:"signal,omitempty"`
	// SetupError means that the sandbox or the exec failed: the agent never ran.
	SetupError string `json:"setupError,omitempty"`
	// Abandoned means that the shim ended the agent because no server attached for too long.
	Abandoned bool `json:"abandoned,omitempty"`
}

// A record is stored as a header, then its key, then its data. The header's fields are little-endian, with these sizes in
// bytes: checksum of all that follows (4), key size (4), data size (4), kind (1), time (8), pid (4), cut (8).
const (
	// HeaderSize is the size of a record without its key and data.
	HeaderSize = 33
	// MaxRecord bounds a record's key and data together.
	MaxRecord = 64 << 20
)

var little = binary.LittleEndian

// encode returns a record in two parts: the header with the key, and the data. They are not joined, as the data may be
// large.
func encode(r Record) (head, data []byte, err error) {
	data = r.Data
	if payload := r.payload(); payload != nil {
		if data, err = json.Marshal(payload); err != nil {
			return nil, nil, err
		}
	}
	head = make([]byte, 4, HeaderSize+len(r.Key))
	head = little.AppendUint32(head, uint32(len(r.Key)))
	head = little.AppendUint32(head, uint32(len(data)))
	head = append(head, byte(r.Kind))
	head = little.AppendUint64(head, uint64(r.Time.UnixNano()))
	head = little.AppendUint32(head, uint32(r.PID))
	head = little.AppendUint64(head, uint64(r.Cut))
	head = append(head, r.Key...)
	little.PutUint32(head, checksum(head, data))
	return head, data, nil
}

func checksum(head, rest []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(head[4:]), crc32.IEEETable, rest)
}
