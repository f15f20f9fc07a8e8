// Package cloudtest has stand-ins for Amazon Bedrock, Google Vertex and Azure. Each checks a request's sign-in and
// its wire format as that cloud does, and has a handler of the plain API answer it.
package cloudtest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
)

// refuse answers with an error in the shape that the clouds have in common.
func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"message":%q}`, fmt.Sprintf(format, args...))
}

// plainRequest returns a POST in the plain API, with the key that the model behind the stand-in expects.
func plainRequest(r *http.Request, path, key string, body []byte) *http.Request {
	plain := httptest.NewRequestWithContext(r.Context(), http.MethodPost, path, bytes.NewReader(body))
	plain.Header.Set("X-Api-Key", key)
	return plain
}

func readBody(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body) // A body that breaks off fails the checks that follow.
	return body
}
