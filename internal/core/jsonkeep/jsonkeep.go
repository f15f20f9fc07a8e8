// Package jsonkeep lets a program rewrite a JSON record without erasing the fields that only a newer program knows.
package jsonkeep

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Unmarshal is like json.Unmarshal, but it ignores unknown fields even inside types whose own UnmarshalJSON rejects them.
func Unmarshal[T any](data []byte, record *T) error {
	firstErr := json.Unmarshal(data, record)
	if firstErr == nil {
		return nil
	}
	if !json.Valid(data) {
		return firstErr
	}
	known, err := withoutUnknown[T](data)
	if err != nil {
		return firstErr
	}
	var zero T
	*record = zero // The first try may have filled in part of it.
	return json.Unmarshal(known, record)
}

// HasUnknown reports whether data has a field, at any depth, that T lacks. It also reports true if data cannot be decoded as a T.
func HasUnknown[T any](data []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(new(T)) != nil
}

// MarshalOver encodes a record that is to replace stored, which may be empty. It keeps the fields of
// stored that T does not know. Such a field is dropped only if the object that holds it was removed.
func MarshalOver[T any](stored []byte, record *T) ([]byte, error) {
	updated, err := json.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("encode the record: %w", err)
	}
	if len(stored) == 0 || !HasUnknown[T](stored) {
		return updated, nil
	}
	var old T
	if err := Unmarshal(stored, &old); err != nil {
		return nil, fmt.Errorf("read the stored record: %w", err)
	}
	known, err := json.Marshal(&old)
	if err != nil {
		return nil, fmt.Errorf("encode the stored record again: %w", err)
	}
	return merge(stored, known, updated)
}

type (
	object = map[string]json.RawMessage
	array  = []json.RawMessage
)

// decodeLevel decodes the top level of a JSON object or array, and reports whether the value is of that kind.
// A missing value and null count as empty ones.
func decodeLevel[T object | array](value json.RawMessage) (decoded T, ok bool) {
	if len(value) == 0 {
		return nil, true
	}
	err := json.Unmarshal(value, &decoded)
	return decoded, err == nil
}
