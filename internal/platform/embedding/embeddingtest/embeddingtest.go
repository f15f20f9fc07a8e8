// Package embeddingtest is a deterministic stand-in for an embedding model.
package embeddingtest

import (
	"encoding/json"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	dimensions = 256
	// groupWeight lets one word of a group outweigh the rest of a sentence.
	groupWeight = 5
)

// Model is an http.Handler that answers POST …/embeddings. Texts are near if they share
// words, and much nearer if they hold words of the same group.
type Model struct {
	groups map[string]string

	mu       sync.Mutex
	requests [][]string
}

// New makes a Model. Each group lists single words that mean the same.
func New(groups ...[]string) *Model {
	m := &Model{groups: map[string]string{}}
	for _, group := range groups {
		for _, word := range group {
			m.groups[strings.ToLower(word)] = strings.ToLower(group[0])
		}
	}
	return m
}

// Requests returns the texts of each request so far.
func (m *Model) Requests() [][]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

type item struct {
	Index     int       `json:"index"`
	Embedding []float32 `json:"embedding"`
}

// ServeHTTP answers last text first, so that a client has to go by the index.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/embeddings") {
		http.NotFound(w, r)
		return
	}
	var request struct {
		Model string   `json:"model"`
		Input []string `json:"input"`
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || request.Model == "" || len(request.Input) == 0 || slices.Contains(request.Input, "") {
		http.Error(w, `{"error":{"message":"give a model and texts that are not empty"}}`, http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	m.requests = append(m.requests, request.Input)
	m.mu.Unlock()

	var data []item
	for i, text := range slices.Backward(request.Input) {
		data = append(data, item{i, m.vector(text)})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string][]item{"data": data}) // It fails only if the client has gone.
}

func (m *Model) vector(text string) []float32 {
	sum := make([]float32, dimensions)
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number) }) {
		weight := float32(1)
		if group, found := m.groups[word]; found {
			word, weight = group, groupWeight
		}
		hash := fnv.New64a()
		hash.Write([]byte(word))
		direction := rand.NewPCG(hash.Sum64(), 0)
		for i := range sum {
			sum[i] += weight * (float32(direction.Uint64()&2) - 1)
		}
	}
	return sum
}
