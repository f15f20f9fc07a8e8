package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
)

// AnyType is the media type that accepts whatever the server has.
const AnyType = "*/*"

// Download returns a file. It fails if the file has more than limit bytes.
func (c *Connection) Download(ctx context.Context, address, mediaType string, limit int) ([]byte, error) {
	response, err := c.get(ctx, address, mediaType)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	tooLarge := fmt.Errorf("%w of %d MiB", forge.ErrTooLarge, limit>>20)
	if response.ContentLength > int64(limit) {
		return nil, tooLarge
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(content) > limit {
		return nil, tooLarge
	}
	return content, nil
}

// Log returns the last forge.MaxLogBytes of a log, or "" if the forge does not have it, or no longer.
func (c *Connection) Log(ctx context.Context, address string) (string, error) {
	response, err := c.get(ctx, address, AnyType)
	if IsNotFound(err) || forge.Refusal(err).Status == http.StatusGone {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		return "", nil // It is a page that asks us to sign in.
	}
	var end tail
	if _, err := io.Copy(&end, response.Body); err != nil {
		return "", err
	}
	return strings.ToValidUTF8(string(end.last()), ""), nil
}

// GetJSON reads a resource for which the forge's SDK has no call, or a type that lacks what we need.
func (c *Connection) GetJSON(ctx context.Context, address string, into any) (http.Header, error) {
	return c.GetMedia(ctx, address, "application/json", into)
}

// GetMedia is GetJSON for another form of the resource.
func (c *Connection) GetMedia(ctx context.Context, address, mediaType string, into any) (http.Header, error) {
	response, err := c.get(ctx, address, mediaType)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return response.Header, json.NewDecoder(response.Body).Decode(into)
}

func (c *Connection) get(ctx context.Context, address, mediaType string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", mediaType)
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		response.Body.Close()
		return nil, &forge.Error{Forge: c.Forge, Status: response.StatusCode, Message: http.StatusText(response.StatusCode)}
	}
	return response, nil
}

// tail is a writer that keeps the end of what it is given.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	if len(t.kept) > 2*forge.MaxLogBytes {
		t.kept = append(t.kept[:0], t.last()...)
	}
	t.kept = append(t.kept, p...)
	return len(p), nil
}

func (t *tail) last() []byte { return t.kept[max(0, len(t.kept)-forge.MaxLogBytes):] }
