package gateway

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const (
	redacted = "[redacted]"
	// distinctiveBytes is the length from which a secret cannot occur in a reply by chance. A shorter
	// one may be an ordinary word, such as the "ollama" that people use as the key of a local server.
	distinctiveBytes = 20
)

// redactor removes credentials from what a provider sends back, so that the agent never sees them.
type redactor struct {
	// distinctive secrets are removed from everything.
	distinctive [][]byte
	// short secrets are removed from errors and headers, but not from the model's output.
	short []*regexp.Regexp
}

// newRedactor returns a redactor for the given secrets, in their plain, URL-escaped and JSON-escaped forms.
func newRedactor(secrets []string) redactor {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`))
	}
	// The longest go first, so that a secret which contains another is removed whole.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var r redactor
	for _, form := range slices.Compact(forms) {
		switch {
		case len(form) >= distinctiveBytes:
			r.distinctive = append(r.distinctive, []byte(form))
		case form != "":
			// Only whole words match. Otherwise the key "x" would corrupt the code context_length_exceeded.
			word := regexp.QuoteMeta(strings.ToValidUTF8(form, "\uFFFD"))
			r.short = append(r.short, regexp.MustCompile(`(^|\W|\\[nrt])`+word+`(\W|$)`))
		}
	}
	return r
}

// redactReply removes the distinctive secrets from a model's output, and leaves its ordinary words alone.
func (r redactor) redactReply(text []byte) []byte {
	for _, secret := range r.distinctive {
		if bytes.Contains(text, secret) {
			text = bytes.ReplaceAll(text, secret, []byte(redacted))
		}
	}
	return text
}

// redactError removes every secret from text that is not a model's output.
func (r redactor) redactError(text []byte) []byte {
	text = r.redactReply(text)
	for _, secret := range r.short {
		// A match consumes the separator after it, so a second secret that follows directly needs another pass.
		for range 2 {
			text = secret.ReplaceAll(text, []byte("${1}"+redacted+"${2}"))
		}
	}
	return text
}

func (r redactor) redactString(text string) string { return string(r.redactError([]byte(text))) }

// redactHeader returns a redacted copy, without the headers that only concern the connection to the provider.
func (r redactor) redactHeader(header http.Header) http.Header {
	clean := http.Header{}
	for name, values := range header {
		if slices.Contains([]string{"Content-Length", "Set-Cookie", "Location", "Alt-Svc"}, name) {
			continue
		}
		for _, value := range values {
			clean.Add(name, r.redactString(value))
		}
	}
	return clean
}
