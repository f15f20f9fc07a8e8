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
	// maxTokenLength is the longest token that can be found, and so the overlap between two chunks of a stream.
	maxTokenLength = 4096
	// tokenPrefixLength is how much of a token its fingerprint reveals. GitHub's tokens start with four fixed characters.
	tokenPrefixLength = 4
	chunkSize         = 128 << 10
)

var gatewayToken = regexp.MustCompile(run.GatewayTokenPattern)

// Fingerprint returns a line by which a Masker can find a token, and from which the token cannot be recovered. It holds the
// token's prefix, its length and its SHA-256.
func Fingerprint(token string) string {
	return fmt.Sprintf("%x %d %x\n", token[:min(len(token), tokenPrefixLength)], len(token), sha256.Sum256([]byte(token)))
}

// tokenShape is the prefix and the length of a token, by which a Masker picks the places that are worth hashing.
type tokenShape struct {
	prefix string
	length int
}

// Masker replaces each token that an agent was given by the same number of asterisks. It is not safe for concurrent use.
type Masker struct {
	digests map[tokenShape]map[string]bool
	buffer  []byte
}

// NewMasker returns a Masker for all gateway tokens, and for the tokens whose Fingerprint is a line in fingerprints.
func NewMasker(fingerprints string) *Masker {
	m := &Masker{digests: map[tokenShape]map[string]bool{}}
	for line := range strings.Lines(fingerprints) {
		var shape tokenShape
		var digest string
		if _, err := fmt.Sscanf(line, "%x %d %x", &shape.prefix, &shape.length, &digest); err != nil {
			// A crash cut this line short. The agent then never got the token.
			continue
		}
		if m.digests[shape] == nil {
			m.digests[shape] = map[string]bool{}
		}
		m.digests[shape][digest] = true
	}
	return m
}

// mask masks the tokens in data in place, and reports whether there were any.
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
		// The end of this chunk may be the start of a token, so hold it back and scan it again with the next chunk.
		settled := len(data) - maxTokenLength
		if _, err := w.Write(data[:settled]); err != nil {
			return found, err
		}
		held = copy(m.buffer, data[settled:])
	}
}
