package supervisor

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

const (
	masked = "[masked]"
	// minSecretBytes is the length of the shortest value that is masked. Shorter ones, such as "1" or "UTC", occur in too
	// much ordinary text.
	minSecretBytes = 6
)

// jsonText matches each string in a line of JSON. The match for a key includes its colon, and the match for a field that
// gives the message's type includes its value. So only the match for any other value is valid JSON by itself, which is how
// mask tells them apart.
var jsonText = regexp.MustCompile(`"(?:type|subtype|method|role|kind|status|sessionUpdate)"\s*:\s*"[\w/]*"|"(?:[^"\\]|\\.)*"(?:\s*:)?`)

// masker keeps secrets out of the journal, and so out of everything that is derived from it.
type masker struct {
	// forms are the ways in which the secrets may be spelled in the output, the longest first.
	forms [][]byte
}

func newMasker(secrets []string) masker {
	var forms []string
	for _, secret := range secrets {
		// Output is masked line by line, so each line of a secret is a secret too.
		for _, part := range append(strings.Split(secret, "\n"), secret) {
			part = strings.TrimSpace(part)
			if len(part) < minSecretBytes {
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
	var m masker
	for _, form := range forms {
		m.forms = append(m.forms, []byte(form))
	}
	return m
}

// escapeJSON returns text as it would appear between the quotes of a JSON string.
func escapeJSON(text string, escapeHTML bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // A string can always be encoded.
	return out.String()[1 : out.Len()-len("\"\n")]
}

// mask returns a line with the secrets replaced. In a line of JSON it changes only string values, so that a secret which
// happens to be a number or a word of the agent's protocol does not break a message.
func (m masker) mask(line []byte) []byte {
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

func (m masker) replace(text []byte) []byte {
	for _, form := range m.forms {
		text = bytes.ReplaceAll(text, form, []byte(masked))
	}
	return text
}

// masking returns a function that masks each line, and then passes it to emit.
func masking(secrets []string, emit func(line []byte, cut int64)) func([]byte, int64) {
	m := newMasker(secrets)
	return func(line []byte, cut int64) { emit(m.mask(line), cut) }
}
