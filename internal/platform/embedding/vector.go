package embedding

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
)

// Vector is a text's meaning, as a direction of length 1. Only those of one model can be compared.
type Vector []float32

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

// Similarity is the cosine of two vectors, from -1 to 1. It is 0 if their sizes differ.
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

// Encode writes the vector as base64 with one byte a dimension, which is exact enough to rank by.
func (v Vector) Encode() string {
	var largest float64
	for _, x := range v {
		largest = max(largest, math.Abs(float64(x)))
	}
	scale := math.MaxInt8 / cmp.Or(largest, 1)
	steps := make([]byte, len(v))
	for i, x := range v {
		steps[i] = byte(int8(math.Round(float64(x) * scale)))
	}
	return base64.RawStdEncoding.EncodeToString(steps)
}

// Decode reads what Encode wrote.
func Decode(text string) (Vector, error) {
	steps, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("decode a stored vector: %w", err)
	}
	v := make(Vector, len(steps))
	for i, step := range steps {
		v[i] = float32(int8(step))
	}
	return v.normalised(), nil
}
