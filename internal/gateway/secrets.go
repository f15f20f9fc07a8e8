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
	// A shorter secret, such as the "ollama" that stands in for a key, may be an ordinary word of a reply.
	distinctiveBytes = 20
)

// secrets takes credentials out of what a provider sends back.
type secrets struct {
	distinctive [][]byte
	short       []*regexp.Regexp
}

func newSecrets(values []string) secrets {
	var forms []string
	for _, value := range values {
		forms = append(forms, value, url.QueryEscape(value), strings.ReplaceAll(value, "/", `\/`))
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var s secrets
	for _, form := range slices.Compact(forms) {
		switch {
		case len(form) >= distinctiveBytes:
			s.distinctive = append(s.distinctive, []byte(form))
		case form != "":
			// Whole words only, or the key "x" would break the code context_length_exceeded.
			word := regexp.QuoteMeta(strings.ToValidUTF8(form, "\uFFFD"))
			s.short = append(s.short, regexp.MustCompile(`(^|\W|\\[nrt])`+word+`(\W|$)`))
		}
	}
	return s
}

// fromReply cleans a model's output without changing its ordinary words.
func (s secrets) fromReply(text []byte) []byte {
	for _, secret := range s.distinctive {
		if bytes.Contains(text, secret) {
			text = bytes.ReplaceAll(text, secret, []byte(redacted))
		}
	}
	return text
}

// fromError cleans what is not a model's output.
func (s secrets) fromError(text []byte) []byte {
	text = s.fromReply(text)
	for _, secret := range s.short {
		// A match takes the separator with it, so a neighbouring one needs the second pass.
		for range 2 {
			text = secret.ReplaceAll(text, []byte("${1}"+redacted+"${2}"))
		}
	}
	return text
}

func (s secrets) fromText(text string) string { return string(s.fromError([]byte(text))) }

// fromHeader returns a cleaned copy, without the headers that belong to the provider's own connection.
func (s secrets) fromHeader(header http.Header) http.Header {
	clean := http.Header{}
	for name, values := range header {
		if slices.Contains([]string{"Content-Length", "Set-Cookie", "Location", "Alt-Svc"}, name) {
			continue
		}
		for _, value := range values {
			clean.Add(name, s.fromText(value))
		}
	}
	return clean
}
