// Package client calls the HTTP API, and rides out the server's restarts where that is safe.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/home"
)

// ErrNoServer means that nothing answers.
var ErrNoServer = errors.New("no server is running")

// Client reaches the server at URL or, if that is empty, the one of the data folder.
type Client struct {
	Home       home.Dir
	URL, Token string
	// User is the name under which requests act.
	User string
}

// Refusal is an error that the server answered with.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// IsMistake reports whether the server refused the request as it was put, so that sending it again cannot help.
func IsMistake(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status < http.StatusInternalServerError
}

// Address returns the URL of a route, and the headers to send. It is looked up each time, since a restarted server may have moved.
func (c *Client) Address(route string) (string, http.Header, error) {
	base, token := c.URL, c.Token
	if base == "" {
		server, ok := c.Home.Server()
		if !ok {
			return "", nil, fmt.Errorf("%w on the data folder %s: `dispatch up` starts one", ErrNoServer, c.Home)
		}
		var err error
		if token, err = c.Home.Token(); err != nil {
			return "", nil, err
		}
		base = server.URL
	}
	return strings.TrimSuffix(base, "/") + "/v1/" + route, http.Header{"Authorization": {"Bearer " + token}, api.UserHeader: {url.QueryEscape(c.User)}}, nil
}

// Route joins escaped path segments, and adds the parameters that are not empty.
func Route(query url.Values, segments ...string) string {
	escaped := make([]string, len(segments))
	for i, segment := range segments {
		escaped[i] = url.PathEscape(segment)
	}
	set := url.Values{}
	for name := range query {
		if query.Get(name) != "" {
			set[name] = query[name]
		}
	}
	return strings.TrimSuffix(strings.Join(escaped, "/")+"?"+set.Encode(), "?")
}

func (c *Client) open(ctx context.Context, method, route string, body []byte) (io.ReadCloser, error) {
	address, header, err := c.Address(route)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("DISPATCH_URL is not a URL: %w", err)
	}
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return nil, fmt.Errorf("the certificate of %s is not trusted (%w): set SSL_CERT_FILE to that of its authority, and use a host name that it lists", request.URL.Host, untrusted.Err)
		}
		return nil, fmt.Errorf("%w at %s (%w): check DISPATCH_URL, or start it", ErrNoServer, request.URL.Host, errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, RefusalOf(response)
	}
	return response.Body, nil
}

// RefusalOf reads the error out of a response.
func RefusalOf(response *http.Response) error {
	refusal := api.Error{Message: "the server answered " + response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) // a proxy's error page leaves the status to speak
	return &Refusal{response.StatusCode, refusal.Message}
}

func call[Out any](ctx context.Context, c *Client, method, route string, body []byte) (out Out, err error) {
	response, err := c.open(ctx, method, route, body)
	if err != nil {
		return out, err
	}
	defer response.Close()
	err = json.NewDecoder(response).Decode(&out)
	return out, err
}

// Get reads a route.
func Get[Out any](ctx context.Context, c *Client, route string) (Out, error) {
	return call[Out](ctx, c, http.MethodGet, route, nil)
}

// Delete deletes at a route.
func Delete[Out any](ctx context.Context, c *Client, route string) (Out, error) {
	return call[Out](ctx, c, http.MethodDelete, route, nil)
}

// Post sends a body to a route.
func Post[Out, In any](ctx context.Context, c *Client, route string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return call[Out](ctx, c, http.MethodPost, route, body)
}

// Download copies a route's bytes to w.
func (c *Client) Download(ctx context.Context, route string, w io.Writer) error {
	response, err := c.open(ctx, http.MethodGet, route, nil)
	if err != nil {
		return err
	}
	defer response.Close()
	if _, err := io.Copy(w, response); err != nil {
		return fmt.Errorf("the download broke off (the server's log says why): %w", err)
	}
	return nil
}
