package rest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
)

// CheckSignature fails unless signature is the HMAC-SHA256 of content, in hexadecimal. An empty secret vouches for nothing.
func CheckSignature(signature string, content []byte, secret string) error {
	given, err := hex.DecodeString(signature)
	if err != nil || secret == "" {
		return forge.ErrBadSignature
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(content)
	if !hmac.Equal(given, mac.Sum(nil)) {
		return forge.ErrBadSignature
	}
	return nil
}

// Payload returns the JSON of a webhook's request, which GitHub and Gitea can be set to send as a field of a form.
func Payload(header http.Header, body []byte) []byte {
	if !strings.HasPrefix(header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		return body
	}
	form, _ := url.ParseQuery(string(body)) // A broken form has no payload, which the caller then refuses.
	return []byte(form.Get("payload"))
}
