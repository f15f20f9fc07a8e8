// Package mask replaces secrets in text, so that they reach no journal, event, log or model.
package mask

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Masked is what stands in place of a secret.
const Masked = "[masked]"

// jsonText matches each string in a line of JSON. The match for a key includes its colon, and the match for a field that
// gives the message's type includes its value. So only the match for any other value is valid JSON by itself, which is how
// Line tells them apart.
var jsonText = regexp.MustCompile(`"(?:type|subtype|method|role|kind|status|sessionUpdate)"\s*:\s*"[\w/]*"|"(?:[^"\\]|\\.)*"(?:\s*:)?`)

// Masker masks a set of secrets. The zero value masks nothing. It is safe for concurrent use.
type Masker struct {
	// forms are the ways in which the secrets may be spelled in the output, the longest first.
	forms [][]byte
	// earlier finds the secrets of a space's earlier runs, which may still be in its files.
	earlier Fingerprints
}

// New returns a Masker for the secrets. It skips those that are shorter than run.MinSecretBytes.
func New(secrets []string) Masker {
	var forms []string
	for _, secret := range secrets {
		// Output is masked line by line, so each line of a secret is a secret too.
		for _, part := range append(strings.Split(secret, "\n"), secret) {
			part = strings.TrimSpace(part)
			if len(part) < run.MinSecretBytes {
				continue
			}
			forms = append(forms, part)
			for _, escapeHTML := range []bool{false, true} {
				// A tool's result may be JSON inside the protocol's JSON, and so be escaped twice.
				once := escapeJSON(part, escapeHTML)
				forms = append(forms, once, escapeJSON(once, false))
			}
		}
	}
	slices.Sort(forms)
	forms = slices.Compact(forms)
	slices.SortStableFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var m Masker
	for _, form := range forms {
		m.forms = append(m.forms, []byte(form))
	}
	return m
}

// WithEarlier returns a Masker that also masks the secrets with the given fingerprints.
func (m Masker) WithEarlier(fingerprints string) Masker {
	m.earlier = ParseFingerprints(fingerprints)
	return m
}

// Spellings returns the ways in which the secrets may appear in output.
func (m Masker) Spellings() [][]byte { return m.forms }

// forText returns a Masker that knows the values of those earlier secrets which are in a text.
func (m Masker) forText(text []byte) Masker {
	found := m.earlier.Find(text)
	if len(found) == 0 {
		return Masker{forms: m.forms}
	}
	forms := slices.Concat(m.forms, found)
	slices.SortStableFunc(forms, func(a, b []byte) int { return len(b) - len(a) })
	return Masker{forms: slices.CompactFunc(forms, bytes.Equal)}
}

// escapeJSON returns text as it would appear between the quotes of a JSON string.
func escapeJSON(text string, escapeHTML bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // A string can always be encoded.
	return out.String()[1 : out.Len()-len("\"\n")]
}

// Line returns a line with the secrets replaced. In a line of JSON it changes only string values, so that a secret which
// happens to be a number or a word of the agent's protocol does not break a message.
func (m Masker) Line(line []byte) []byte {
	m = m.forText(line)
	if !slices.ContainsFunc(m.forms, func(form []byte) bool { return bytes.Contains(line, form) }) {
		return line
	}
	if !bytes.HasPrefix(line, []byte("{")) || !json.Valid(line) {
		return m.replace(line)
	}
	return jsonText.ReplaceAllFunc(line, func(text []byte) []byte {
		if !json.Valid(text) {
			return text // It is a key, or a message's kind.
		}
		return slices.Concat([]byte(`"`), m.replace(text[1:len(text)-1]), []byte(`"`))
	})
}

func (m Masker) replace(text []byte) []byte {
	for _, form := range m.forms {
		text = bytes.ReplaceAll(text, form, []byte(Masked))
	}
	return text
}

// Text returns text with the secrets replaced.
func (m Masker) Text(text string) string {
	return string(m.forText([]byte(text)).replace([]byte(text)))
}

// File returns a file's content without the secrets, and reports whether it held any. In a binary file, such as a database,
// each is overwritten in place, so that nothing moves.
func (m Masker) File(content []byte) (masked []byte, changed bool) {
	binary := bytes.IndexByte(content, 0) >= 0
	for _, form := range m.forms {
		if !bytes.Contains(content, form) {
			continue
		}
		replacement := []byte(Masked)
		if binary {
			replacement = bytes.Repeat([]byte("*"), len(form))
		}
		content = bytes.ReplaceAll(content, form, replacement)
		changed = true
	}
	return content, changed
}
