package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
)

// A request holds the whole conversation, so each pass over it costs more with every step of a run.

// readRequestBody reads a body into a buffer of its declared size, so that it is not copied as it grows.
func readRequestBody(r *http.Request) ([]byte, error) {
	// No more than this is set aside on the agent's word alone.
	const maxReserved = 4 << 20
	var body bytes.Buffer
	body.Grow(int(min(max(r.ContentLength, 0), maxReserved)) + bytes.MinRead)
	_, err := body.ReadFrom(r.Body)
	return body.Bytes(), err
}

// field is one member of a JSON object. Its value is a part of the object's bytes.
type field struct {
	key   string
	value jsontext.Value
}

var errNotAnObject = errors.New("the request is not a JSON object: send it as plain JSON, not compressed")

// fieldsOf checks, in one pass, that body is a JSON object, and lists its members. With errNotAnObject it returns those before the mistake.
func fieldsOf(body []byte) ([]field, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errNotAnObject
	}
	var fields []field
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return fields, errNotAnObject
		}
		key := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return fields, errNotAnObject
		}
		// The decoder may overwrite the value that it has returned.
		end := int(decoder.InputOffset())
		fields = append(fields, field{key: key, value: body[end-len(value) : end]})
	}
	if _, err := decoder.ReadToken(); err != nil {
		return fields, errNotAnObject
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return fields, errNotAnObject
	}
	return fields, nil
}
