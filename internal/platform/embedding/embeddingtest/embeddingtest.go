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
	// groups maps each word of a group to the group's first word.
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

// ServeHTTP returns the embeddings in reverse order, to catch a client that ignores their indexes.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/embeddings") {
		http.NotFound(w, r)
		return
	}
	var request struct {
		Model string   `json:"model"`
		Input []string `json:"input"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, `{"error":{"message":"the body is not valid JSON"}}`, http.StatusBadRequest)
		return
	}
	if request.Model == "" || len(request.Input) == 0 || slices.Contains(request.Input, "") {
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

// vector adds up one pseudo-random direction for each word. The words of a group all have the same direction.
func (m *Model) vector(text string) []float32 {
	sum := make([]float32, dimensions)
	isSeparator := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number) }
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), isSeparator) {
		weight := float32(1)
		if group, found := m.groups[word]; found {
			word, weight = group, groupWeight
		}
		hash := fnv.New64a()
		hash.Write([]byte(word))
		direction := rand.NewPCG(hash.Sum64(), 0)
		for i := range sum {
			sign := float32(direction.Uint64()&2) - 1 // -1 or 1
			sum[i] += weight * sign
		}
	}
	return sum
}
