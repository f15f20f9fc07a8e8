package journal

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"math"
	"time"
)

// Reader reads a journal that may still be growing, or may end in a record that a crash left incomplete or zero-filled.
type Reader struct {
	file   io.ReaderAt
	offset int64
	buffer *bufio.Reader
}

// NewReader returns a Reader at the journal's first record.
func NewReader(file io.ReaderAt) *Reader {
	r := &Reader{file: file, buffer: bufio.NewReaderSize(nil, 64<<10)}
	r.rewind()
	return r
}

// rewind drops what was read ahead, so that the next read starts just after the last complete record.
func (r *Reader) rewind() {
	r.buffer.Reset(io.NewSectionReader(r.file, r.offset, math.MaxInt64-r.offset))
}

var errTorn = errors.New("not a whole record")

// Next returns the next record, or false if no complete record follows yet. It tries twice, because the bytes that were read
// ahead may be those of a failed write, which the writer has since replaced.
func (r *Reader) Next() (Record, bool, error) {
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

func (r *Reader) decode() (Record, error) {
	head := make([]byte, HeaderSize)
	if _, err := io.ReadFull(r.buffer, head); err != nil {
		return Record{}, err
	}
	keySize := int64(little.Uint32(head[4:]))
	dataSize := int64(little.Uint32(head[8:]))
	if keySize+dataSize > MaxRecord {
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
		End:  r.offset + HeaderSize + keySize + dataSize,
	}
	payload := record.payload()
	if payload == nil {
		return record, nil
	}
	record.Data = nil
	err := json.Unmarshal(body[keySize:], payload)
	return record, err
}
