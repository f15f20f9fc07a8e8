// Package client calls the HTTP API. Where it is safe, a call survives a restart of the server: a POST is sent again under its
// idempotency key (resend.go), and a stream resumes after its last event (follow.go). The package also starts and stops the
// local server (local.go), and notices one that has frozen (frozen.go).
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
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/platform/home"
)

// ErrNoServer means that the server could not be reached.
var ErrNoServer = errors.New("no server is running")

// Client calls the server at URL with Token. If URL is empty, it calls the local server of the data folder Home, as the owner.
type Client struct {
	Home       home.Dir
	URL, Token string
	// User is the name under which the owner's requests act.
	User string
	// Notify, if set, tells the user why a call takes longer than they expect.
	Notify func(text string)

	// transport replaces http.DefaultTransport in tests.
	transport http.RoundTripper
}

const apiPrefix = "/v1/"

func (c *Client) httpClient() *http.Client { return &http.Client{Transport: c.transport} }

func (c *Client) notify(text string) {
	if c.Notify != nil {
		c.Notify(text)
	}
}

// Refusal is an error response from the server.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// IsMistake reports whether the server found fault with the request (status 4xx), so that sending it again cannot help.
func IsMistake(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status < http.StatusInternalServerError
}

// Address returns the URL of a route, and the headers to send with it.
// A local server's URL is looked up for each call, because a server that has restarted may listen on another port.
func (c *Client) Address(route string) (string, http.Header, error) {
	base, token := c.URL, c.Token
	if base == "" {
		server, ok := c.Home.Server()
		if !ok {
			return "", nil, fmt.Errorf("%w on the data folder %s: `dispatch up` starts one", ErrNoServer, c.Home)
		}
		ownerToken, err := c.Home.Token()
		if err != nil {
			return "", nil, fmt.Errorf("read the server's token: %w", err)
		}
		base, token = server.URL, ownerToken
	}
	header := http.Header{"Authorization": {"Bearer " + token}, api.UserHeader: {url.QueryEscape(c.User)}}
	return strings.TrimSuffix(base, "/") + apiPrefix + route, header, nil
}

// Route builds a route below /v1/ from path segments, which it escapes, and from the query parameters that are not empty.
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

// request is one call of a route.
type request struct {
	method, route  string
	body           []byte
	idempotencyKey string
}

// open sends a request once, and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	address, header, err := c.Address(r.route)
	if err != nil {
		return nil, err
	}
	if r.idempotencyKey != "" {
		header.Set(api.IdempotencyHeader, r.idempotencyKey)
	}
	ctx, stop := c.WatchServer(ctx, address)
	response, err := c.send(ctx, r, address, header) //nolint:bodyclose // The caller closes the body that is returned.
	if err != nil {
		stop()
		return nil, err
	}
	body := watchedBody{ReadCloser: response.Body, ctx: ctx, stop: stop}
	if response.StatusCode != http.StatusOK {
		defer body.Close()
		return nil, RefusalOf(response)
	}
	return body, nil
}

// send makes one HTTP request, and turns a failure to get a response into an error that names a remedy.
func (c *Client) send(ctx context.Context, r request, address string, header http.Header) (*http.Response, error) {
	outgoing, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, fmt.Errorf("DISPATCH_URL is not a URL: %w", err)
	}
	outgoing.Header = header
	// A request that fails before its headers are written has certainly had no effect. After that, it may have had one.
	var written atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { written.Store(true) }}
	response, err := c.httpClient().Do(outgoing.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err == nil {
		return response, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("the certificate of %s is not trusted (%w): set SSL_CERT_FILE to that of its authority, and use a host name that it lists", outgoing.URL.Host, untrusted.Err)
	}
	err = fmt.Errorf("%w at %s (%w): check DISPATCH_URL, or start it", ErrNoServer, outgoing.URL.Host, errors.Unwrap(err))
	if written.Load() {
		return nil, lostResponseError{err}
	}
	return nil, err
}

// watchedBody is a response body that keeps WatchServer running until it is closed.
// If the server freezes in the middle of the body, Read returns ErrFrozen in place of a bare cancellation.
type watchedBody struct {
	io.ReadCloser
	ctx  context.Context
	stop func()
}

func (b watchedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) && b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

// RefusalOf reads an error response into a *Refusal.
func RefusalOf(response *http.Response) error {
	refusal := api.Error{Message: "the server answered " + response.Status}
	// If the body is not the API's JSON, such as a proxy's error page, the message stays the status.
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal)
	return &Refusal{Status: response.StatusCode, Message: refusal.Message}
}

// call sends a request once, and decodes the JSON response.
func call[Out any](ctx context.Context, c *Client, r request) (out Out, err error) {
	response, err := c.open(ctx, r)
	if err != nil {
		return out, err
	}
	defer response.Close()
	if err := json.NewDecoder(response).Decode(&out); err != nil {
		return out, lostResponseError{fmt.Errorf("read the server's answer: %w", err)}
	}
	return out, nil
}

// Get sends a GET request, and decodes the response.
func Get[Out any](ctx context.Context, c *Client, route string) (Out, error) {
	return call[Out](ctx, c, request{method: http.MethodGet, route: route})
}

// Delete sends a DELETE request, and decodes the response.
func Delete[Out any](ctx context.Context, c *Client, route string) (Out, error) {
	return call[Out](ctx, c, request{method: http.MethodDelete, route: route})
}

// Put sends a file as the body of a PUT request, and decodes the response.
func Put[Out any](ctx context.Context, c *Client, route string, content []byte) (Out, error) {
	return call[Out](ctx, c, request{method: http.MethodPut, route: route, body: content})
}

// Download sends a GET request, and copies the response to w.
func (c *Client) Download(ctx context.Context, route string, w io.Writer) error {
	response, err := c.open(ctx, request{method: http.MethodGet, route: route})
	if err != nil {
		return err
	}
	defer response.Close()
	if _, err := io.Copy(w, response); err != nil {
		return fmt.Errorf("the download broke off (the server's log says why): %w", err)
	}
	return nil
}
