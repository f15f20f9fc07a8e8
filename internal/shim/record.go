package shim

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"time"
)

// Kind tells records apart. The values are stored in journals.
type Kind uint8

// The kinds of record. An agent that never ran has no KindStart; KindExit is always last.
const (
	KindStart Kind = iota + 1
	KindStdout
	KindStderr
	KindInput
	KindExit
	KindDenial
)

// Record is one entry of a journal.
type Record struct {
	Kind Kind
	Time time.Time
	// End is the journal offset just after this record.
	End int64
	// Data is one line without its newline, or for KindInput the caller's note.
	Data []byte
	// Key is the key given to Send.
	Key string
	// Cut counts the bytes dropped from the end of an over-long line.
	Cut int64
	// PID is the host pid of the agent, or of its sandbox.
	PID  int
	Exit *Exit
	// Denial comes from the sandbox's first process, never from the agent's output.
	Denial *Denial
}

// payload returns the field that is stored as JSON in place of Data, if the kind has one.
func (r *Record) payload() any {
	switch r.Kind {
	case KindExit:
		return &r.Exit
	case KindDenial:
		return &r.Denial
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
	// Abandoned means that the shim ended the agent because nobody attached.
	Abandoned bool `json:"abandoned,omitempty"`
}

// A record is stored as this header, in little-endian order, then its key and its data:
// checksum of all that follows (4), key size (4), data size (4), kind (1), time (8), pid (4), cut (8).
const (
	headerSize = 33
	// maxMessage bounds a record's key and data together, and a line of input.
	maxMessage = 64 << 20
)

var little = binary.LittleEndian

// encode returns the bytes that precede the data, and the data, which may be too large to copy.
func encode(r Record) (head, data []byte, err error) {
	data = r.Data
	if payload := r.payload(); payload != nil {
		if data, err = json.Marshal(payload); err != nil {
			return nil, nil, err
		}
	}
	head = make([]byte, 4, headerSize+len(r.Key))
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

// reader follows a journal that may be growing, or may end in a torn or zero-filled record.
type reader struct {
	file   io.ReaderAt
	offset int64
	buffer *bufio.Reader
}

func newReader(file io.ReaderAt) *reader {
	r := &reader{file: file, buffer: bufio.NewReaderSize(nil, 64<<10)}
	r.rewind()
	return r
}

func (r *reader) rewind() {
	r.buffer.Reset(io.NewSectionReader(r.file, r.offset, math.MaxInt64-r.offset))
}

var errTorn = errors.New("not a whole record")

// next reports false if no whole record follows. It tries twice, since what was read ahead may be a failed write
// that has been replaced since.
func (r *reader) next() (Record, bool, error) {
	for range 2 {
		record, err := r.decode()
		if err == nil {
			r.offset = record.End
			return record, true, nil
		}
		r.rewind()
		if !errors.Is(err, errTorn) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return Record{}, false, err
		}
	}
	return Record{}, false, nil
}

func (r *reader) decode() (Record, error) {
	head := make([]byte, headerSize)
	if _, err := io.ReadFull(r.buffer, head); err != nil {
		return Record{}, err
	}
	keySize, dataSize := int64(little.Uint32(head[4:])), int64(little.Uint32(head[8:]))
	if keySize+dataSize > maxMessage {
		return Record{}, errTorn
	}
	body := make([]byte, keySize+dataSize)
	if _, err := io.ReadFull(r.buffer, body); err != nil {
		return Record{}, err
	}
	if checksum(head, body) != little.Uint32(head) {
		return Record{}, errTorn
	}
	record := Record{
		Kind: Kind(head[12]),
		Time: time.Unix(0, int64(little.Uint64(head[13:]))),
		PID:  int(little.Uint32(head[21:])),
		Cut:  int64(little.Uint64(head[25:])),
		Key:  string(body[:keySize]),
		Data: body[keySize:],
		End:  r.offset + headerSize + keySize + dataSize,
	}
	payload := record.payload()
	if payload == nil {
		return record, nil
	}
	record.Data = nil
	err := json.Unmarshal(body[keySize:], payload)
	return record, err
}
