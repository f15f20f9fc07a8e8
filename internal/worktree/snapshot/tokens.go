package snapshot

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// maxTokenLength is the longest token that can be found, and so the overlap between two chunks of a stream.
	maxTokenLength = 4096
	chunkSize      = 128 << 10
)

var gatewayToken = regexp.MustCompile(run.GatewayTokenPattern)

// Masker replaces each token that an agent was given by the same number of asterisks. It is not safe for concurrent use.
type Masker struct {
	known  mask.Fingerprints
	buffer []byte
}

// NewMasker returns a Masker for all gateway tokens, and for the tokens whose mask.Fingerprint is a line in fingerprints.
func NewMasker(fingerprints string) *Masker {
	return &Masker{known: mask.ParseFingerprints(fingerprints)}
}

// mask masks the tokens in data in place, and reports whether there were any.
func (m *Masker) mask(data []byte) (found bool) {
	for _, token := range slices.Concat(gatewayToken.FindAll(data, -1), m.known.Find(data)) {
		copy(token, bytes.Repeat([]byte("*"), len(token)))
		found = true
	}
	return found
}

// Copy copies a stream with its tokens masked, and reports whether it had any.
func (m *Masker) Copy(w io.Writer, r io.Reader) (found bool, err error) {
	if m.buffer == nil {
		m.buffer = make([]byte, chunkSize)
	}
	held := 0
	for {
		n, err := io.ReadFull(r, m.buffer[held:])
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !ended {
			return found, err
		}
		data := m.buffer[:held+n]
		if m.mask(data) {
			found = true
		}
		if ended {
			_, err := w.Write(data)
			return found, err
		}
		// The end of this chunk may be the start of a token, so hold it back and scan it again with the next chunk.
		settled := len(data) - maxTokenLength
		if _, err := w.Write(data[:settled]); err != nil {
			return found, err
		}
		held = copy(m.buffer, data[settled:])
	}
}
