// Package jsonkeep lets a program rewrite a JSON record without erasing the fields that only a newer program knows.
package jsonkeep

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Unmarshal is json.Unmarshal that also ignores unknown fields inside types whose own decoders refuse them.
func Unmarshal[T any](data []byte, record *T) error {
	refusal := json.Unmarshal(data, record)
	if refusal == nil || !json.Valid(data) {
		return refusal
	}
	known, err := withoutUnknown[T](data)
	if err != nil {
		return refusal
	}
	*record = *new(T)
	return json.Unmarshal(known, record)
}

// HasUnknown reports whether data has a field, at any depth, that T lacks, or is no T at all.
func HasUnknown[T any](data []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(new(T)) != nil
}

// MarshalOver encodes a record that replaces stored, and carries over the fields of stored that T lacks.
// Such a field goes only with the object that holds it. stored may be empty.
func MarshalOver[T any](stored []byte, record *T) ([]byte, error) {
	updated, err := json.Marshal(record)
	if err != nil {
		return nil, err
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
		return nil, err
	}
	return merge(stored, known, updated)
}

type (
	object = map[string]json.RawMessage
	array  = []json.RawMessage
)

// as decodes one level of a value, if it is of that kind. A missing value and null are empty.
func as[T object | array](value json.RawMessage) (decoded T, ok bool) {
	if len(value) == 0 {
		return nil, true
	}
	err := json.Unmarshal(value, &decoded)
	return decoded, err == nil
}
