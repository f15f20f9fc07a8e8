// Package embedding turns texts into vectors through an OpenAI-compatible endpoint, and compares the vectors.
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

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/dispatch/dispatch/internal/core/run"
)

// OpenAI accepts 8,192 tokens in a text and 300,000 in a request. A token is at least one byte long,
// so these limits stay within both.
const (
	// MaxTextBytes is how much of a text is embedded.
	MaxTextBytes = 8000
	// BatchSize is the most texts that go in one request.
	BatchSize = 32
)

const (
	maxReplyBytes  = 32 << 20
	maxErrorLength = 400
	requestTimeout = 2 * time.Minute
)

var errBadReply = errors.New("the reply does not hold one vector for each text: check that the base URL is an OpenAI-compatible API's, and that the model makes embeddings")

// Client calls one embedding model. It does not retry.
type Client struct {
	// BaseURL is what comes before /embeddings, such as https://api.openai.com/v1.
	BaseURL string
	// Key may be empty for a local server.
	Key   string
	Model string
}

// Embed returns a vector for each text, in order. Only the first MaxTextBytes of a text are used.
// A blank text gets an empty vector, which is similar to nothing. Errors never contain the key.
func (c Client) Embed(ctx context.Context, texts []string) ([]Vector, error) {
	var nonBlank []int // indexes into texts
	for i, text := range texts {
		if clip(text) != "" {
			nonBlank = append(nonBlank, i)
		}
	}
	vectors := make([]Vector, len(texts))
	for batch := range slices.Chunk(nonBlank, BatchSize) {
		input := make([]string, len(batch))
		for i, index := range batch {
			input[i] = clip(texts[index])
		}
		embedded, err := c.request(ctx, input)
		if err != nil {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			// The error is not wrapped, because its text may hold the key.
			return nil, fmt.Errorf("embed with model %q: %s", c.Model, run.Headline(c.maskKey(err.Error()), maxErrorLength))
		}
		for i, index := range batch {
			vectors[index] = embedded[i]
		}
	}
	return vectors, nil
}

// clip trims a text and cuts it to MaxTextBytes, without leaving half a character.
func clip(text string) string {
	text = strings.TrimSpace(text)
	return strings.ToValidUTF8(text[:min(len(text), MaxTextBytes)], "")
}

func (c Client) maskKey(text string) string {
	if key := strings.TrimSpace(c.Key); key != "" {
		return strings.ReplaceAll(text, key, "[key]")
	}
	return text
}

func (c Client) request(ctx context.Context, input []string) ([]Vector, error) {
	// Unlike openai.NewClient, a bare service does not read OPENAI_API_KEY, which must not go to another provider.
	service := openai.NewEmbeddingService(
		option.WithBaseURL(strings.TrimRight(c.BaseURL, "/")+"/"),
		option.WithAPIKey(strings.TrimSpace(c.Key)),
		option.WithMaxRetries(0),
		option.WithRequestTimeout(requestTimeout),
		option.WithMiddleware(checkResponse),
	)
	reply, err := service.New(ctx, openai.EmbeddingNewParams{
		Model:          c.Model,
		Input:          openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: input},
		EncodingFormat: openai.EmbeddingNewParamsEncodingFormatFloat,
	})
	if err != nil {
		return nil, err
	}
	if reply == nil || len(reply.Data) != len(input) {
		return nil, errBadReply
	}
	return orderedVectors(reply.Data)
}

// checkResponse suits the SDK to servers other than OpenAI's. It limits the size of a response, accepts JSON
// under any content type, and reports what an error response says, which the SDK's own error leaves out.
func checkResponse(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	response, err := next(request)
	if err != nil {
		return nil, err
	}
	original := response.Body
	defer original.Close()
	body, err := io.ReadAll(io.LimitReader(original, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("read the reply: %w", err)
	}
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		// Providers quote part of a rejected key, so the body is left out.
		return nil, fmt.Errorf("%s: check the key", response.Status)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	case !json.Valid(body):
		return nil, errBadReply
	}
	response.Header.Set("Content-Type", "application/json")
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// orderedVectors puts the embeddings in the order of the texts. It checks that each text has exactly one,
// and that all have the same size. An embedding without an index belongs to the text at its own position.
func orderedVectors(embeddings []openai.Embedding) ([]Vector, error) {
	vectors := make([]Vector, len(embeddings))
	dimensions := len(embeddings[0].Embedding)
	for index, item := range embeddings {
		if item.JSON.Index.Valid() {
			index = int(item.Index)
		}
		if index < 0 || index >= len(vectors) || vectors[index] != nil {
			return nil, errBadReply
		}
		if dimensions == 0 || len(item.Embedding) != dimensions {
			return nil, errBadReply
		}
		vector := make(Vector, dimensions)
		for i, value := range item.Embedding {
			vector[i] = float32(value)
		}
		vectors[index] = vector.normalised()
	}
	return vectors, nil
}
