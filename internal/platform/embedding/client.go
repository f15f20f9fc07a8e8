// Package embedding turns texts into vectors through an OpenAI-compatible endpoint, and compares them.
package embedding

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// A token has at least one byte, so these stay inside OpenAI's 8,192 tokens a text and 300,000 a request.
const (
	MaxTextBytes = 8000
	BatchSize    = 32
)

const (
	maxReplyBytes  = 32 << 20
	requestTimeout = 2 * time.Minute
)

// Client reaches one model. It does not retry.
type Client struct {
	// BaseURL is what comes before /embeddings, such as https://api.openai.com/v1.
	BaseURL string
	// Key may be empty for a local server.
	Key   string
	Model string
}

// Embed returns a vector for each text, in order. Only a text's first MaxTextBytes count,
// and a blank one gets an empty vector, which is near nothing. No error holds the key.
func (c Client) Embed(ctx context.Context, texts []string) ([]Vector, error) {
	var positions []int
	for i, text := range texts {
		if clip(text) != "" {
			positions = append(positions, i)
		}
	}
	vectors := make([]Vector, len(texts))
	for batch := range slices.Chunk(positions, BatchSize) {
		input := make([]string, len(batch))
		for i, position := range batch {
			input[i] = clip(texts[position])
		}
		embedded, err := c.request(ctx, input)
		if err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			return nil, fmt.Errorf("embed with model %q: %s", c.Model, run.Headline(c.withoutKey(err.Error()), 400))
		}
		for i, position := range batch {
			vectors[position] = embedded[i]
		}
	}
	return vectors, nil
}

func clip(text string) string {
	text = strings.TrimSpace(text)
	return strings.ToValidUTF8(text[:min(len(text), MaxTextBytes)], "")
}

func (c Client) withoutKey(text string) string {
	if key := strings.TrimSpace(c.Key); key != "" {
		return strings.ReplaceAll(text, key, "[key]")
	}
	return text
}

func (c Client) request(ctx context.Context, input []string) ([]Vector, error) {
	body, err := json.Marshal(struct {
		Model  string   `json:"model"`
		Input  []string `json:"input"`
		Format string   `json:"encoding_format"`
	}{c.Model, input, "float"})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(c.BaseURL, "/")+"/embeddings", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key := strings.TrimSpace(c.Key); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusUnauthorized:
		// Providers quote part of a rejected key, so the body is left out.
		return nil, fmt.Errorf("%s: check the key", response.Status)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s: %s", response.Status, reply)
	}
	return parseReply(reply, len(input))
}

var errBadReply = errors.New("the reply does not hold one vector for each text: check that the base URL is an OpenAI-compatible API's, and that the model makes embeddings")

func parseReply(body []byte, count int) ([]Vector, error) {
	var reply struct {
		Data []struct {
			Index     *int      `json:"index"`
			Embedding []float32 `json:"embedding"`
		} `json:"data"`
	}
	if json.Unmarshal(body, &reply) != nil || len(reply.Data) != count {
		return nil, errBadReply
	}
	vectors := make([]Vector, count)
	for i, item := range reply.Data {
		if item.Index != nil {
			i = *item.Index
		}
		if i < 0 || i >= count || vectors[i] != nil || len(item.Embedding) == 0 || len(item.Embedding) != len(reply.Data[0].Embedding) {
			return nil, errBadReply
		}
		vectors[i] = Vector(item.Embedding).normalised()
	}
	return vectors, nil
}
