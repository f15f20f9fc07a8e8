package mask

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
)

// prefixLength is how much of a secret its fingerprint reveals. GitHub's tokens start with four fixed characters.
const prefixLength = 4

// Fingerprint returns a line by which a secret can be found in a text, and which can be kept when the secret is not.
// It holds the secret's prefix, its length and its SHA-256.
func Fingerprint(secret string) string {
	return fmt.Sprintf("%x %d %x\n", secret[:min(len(secret), prefixLength)], len(secret), sha256.Sum256([]byte(secret)))
}

// shape is the prefix and the length of a secret, which pick the places that are worth hashing.
type shape struct {
	prefix string
	length int
}

// Fingerprints finds secrets whose values it does not know.
type Fingerprints map[shape]map[string]bool

// ParseFingerprints reads lines from Fingerprint.
func ParseFingerprints(lines string) Fingerprints {
	all := Fingerprints{}
	for line := range strings.Lines(lines) {
		var s shape
		var digest string
		if _, err := fmt.Sscanf(line, "%x %d %x", &s.prefix, &s.length, &digest); err != nil {
			// A crash cut this line short. The agent then never got the secret.
			continue
		}
		if all[s] == nil {
			all[s] = map[string]bool{}
		}
		all[s][digest] = true
	}
	return all
}

// Find returns each part of data that is one of the secrets.
func (all Fingerprints) Find(data []byte) (found [][]byte) {
	for s, digests := range all {
		for rest := data; ; rest = rest[1:] {
			start := bytes.Index(rest, []byte(s.prefix))
			if start < 0 || start+s.length > len(rest) {
				break
			}
			rest = rest[start:]
			if digest := sha256.Sum256(rest[:s.length]); digests[string(digest[:])] {
				found = append(found, rest[:s.length])
			}
		}
	}
	return found
}
