package embedding

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
)

// Vector is the embedding of a text, scaled to length 1. Vectors can be compared only if the same model made them.
type Vector []float32

// normalised returns v scaled to length 1. A vector of zeros stays as it is.
func (v Vector) normalised() Vector {
	var squares float64
	for _, x := range v {
		squares += float64(x) * float64(x)
	}
	length := cmp.Or(math.Sqrt(squares), 1)
	unit := make(Vector, len(v))
	for i, x := range v {
		unit[i] = float32(float64(x) / length)
	}
	return unit
}

// Similarity returns the cosine similarity of two vectors, from -1 to 1. It is 0 if their sizes differ.
func Similarity(a, b Vector) float64 {
	if len(a) != len(b) {
		return 0
	}
	var sum float32
	for i, x := range a {
		sum += x * b[i]
	}
	return float64(sum)
}

// Encode quantises the vector to one signed byte for each dimension, and returns the bytes in base64.
// That loses precision, but too little to matter when ranking search results.
func (v Vector) Encode() string {
	var largest float64
	for _, x := range v {
		largest = max(largest, math.Abs(float64(x)))
	}
	scale := math.MaxInt8 / cmp.Or(largest, 1)
	quantised := make([]byte, len(v))
	for i, x := range v {
		quantised[i] = byte(int8(math.Round(float64(x) * scale)))
	}
	return base64.RawStdEncoding.EncodeToString(quantised)
}

// Decode reads what Encode wrote.
func Decode(text string) (Vector, error) {
	quantised, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("decode a stored vector: %w", err)
	}
	v := make(Vector, len(quantised))
	for i, value := range quantised {
		v[i] = float32(int8(value))
	}
	return v.normalised(), nil
}
