package snapshot

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// maxTokenLength bounds the overlap between two chunks of a stream.
	maxTokenLength = 4096
	// tokenPrefixLength is how much of a token its fingerprint gives away. GitHub's tokens start with four fixed characters.
	tokenPrefixLength = 4
	chunkSize         = 128 << 10
)

var gatewayToken = regexp.MustCompile(run.GatewayTokenPattern)

// Fingerprint returns a line by which a Masker finds a token, and from which the token cannot be learnt.
func Fingerprint(token string) string {
	return fmt.Sprintf("%x %d %x\n", token[:min(len(token), tokenPrefixLength)], len(token), sha256.Sum256([]byte(token)))
}

type tokenShape struct {
	prefix string
	length int
}

// Masker replaces the tokens that agents were given by as many asterisks. It is not safe for concurrent use.
type Masker struct {
	digests map[tokenShape]map[string]bool
	buffer  []byte
}

// NewMasker finds every gateway token, and the tokens that have a line from Fingerprint in fingerprints.
func NewMasker(fingerprints string) *Masker {
	m := &Masker{digests: map[tokenShape]map[string]bool{}}
	for line := range strings.Lines(fingerprints) {
		var shape tokenShape
		var digest string
		if _, err := fmt.Sscanf(line, "%x %d %x", &shape.prefix, &shape.length, &digest); err != nil {
			continue // a crash cut the line short, before the agent got its token
		}
		if m.digests[shape] == nil {
			m.digests[shape] = map[string]bool{}
		}
		m.digests[shape][digest] = true
	}
	return m
}

// mask changes data in place, and reports whether it had a token.
func (m *Masker) mask(data []byte) (found bool) {
	hide := func(token []byte) {
		copy(token, bytes.Repeat([]byte("*"), len(token)))
		found = true
	}
	for _, token := range gatewayToken.FindAll(data, -1) {
		hide(token)
	}
	for shape, digests := range m.digests {
		for rest := data; ; rest = rest[1:] {
			start := bytes.Index(rest, []byte(shape.prefix))
			if start < 0 || start+shape.length > len(rest) {
				break
			}
			rest = rest[start:]
			if digest := sha256.Sum256(rest[:shape.length]); digests[string(digest[:])] {
				hide(rest[:shape.length])
			}
		}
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
		// The end of this chunk may be the start of a token, so it is looked at again with the next.
		settled := len(data) - maxTokenLength
		if _, err := w.Write(data[:settled]); err != nil {
			return found, err
		}
		held = copy(m.buffer, data[settled:])
	}
}
