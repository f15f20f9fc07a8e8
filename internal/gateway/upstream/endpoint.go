// Package upstream sends a request in a provider's plain API to where a credential says, and signs it in.
// For a cloud that means another address, another sign-in, and sometimes another wire format (bedrock.go, vertex.go, azure.go).
// The caller always gets the response of the plain API.
package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// impatientTimeout is how long an endpoint that has a fallback may take to accept a connection, and again to set up TLS.
const impatientTimeout = 3 * time.Second

// ErrNotServed is the error for a request that a cloud has no counterpart of, such as one for the list of models.
var ErrNotServed = errors.New("this cloud does not serve that request")

// Config says where requests go.
type Config struct {
	// Credential holds the key and the base URL. The URL is in the form that users know: Anthropic's without /v1,
	// and OpenAI's with it. An empty URL means the provider's own API. The key may be empty for a local server.
	credential.Credential
	// API is the one that the requests are written in. It only matters for a cloud, which may serve two.
	API run.Provider
	// Renew, if set, is called each time that a request is sent, and returns the key to use in place of Key.
	Renew func(context.Context) (string, error)
	// SignIns keeps the clouds' sign-ins from run to run. Only a cloud's credential needs it.
	SignIns *SignIns
	// PublicOnly refuses a base URL that leads to a loopback, private or link-local address.
	PublicOnly bool
	// Impatient gives up soon on a server that does not accept a connection, since another can be tried.
	Impatient bool
}

// Request is a request in the plain API.
type Request struct {
	Method string
	// Path is relative to the base URL.
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
}

// Attempt is what came of sending a request once.
type Attempt struct {
	// Response is nil if none came.
	Response *http.Response
	// Sent reports whether the whole request was written to the provider.
	Sent bool
	// Secrets are the credentials that the request carried. They must be removed from whatever comes back.
	Secrets []string
}

// Endpoint is a Config that has been validated and is ready to take requests. It is safe for concurrent use.
type Endpoint struct {
	Config
	// base is the base URL in use: the credential's, or else the provider's own.
	base      *url.URL
	transport *http.Transport
}

// New returns an Endpoint. It returns a *run.InvalidError for a bad base URL or key.
func New(config Config) (*Endpoint, error) {
	if !slices.Contains(run.Providers, config.Provider) {
		return nil, run.Invalidf("unknown provider %q: use anthropic, openai, gemini, bedrock, vertex or azure", config.Provider)
	}
	if !config.Provider.IsCloud() {
		config.API = config.Provider
	}
	config.Key = strings.TrimSpace(config.Key)
	config.BaseURL = strings.TrimSpace(config.BaseURL)
	if err := config.Check(); err != nil {
		return nil, err
	}
	e := &Endpoint{Config: config, transport: newTransport(config)}
	var err error
	e.base, err = url.Parse(cmp.Or(config.BaseURL, e.UsualBaseURL()))
	if err != nil {
		return nil, fmt.Errorf("parse the provider's base URL: %w", err)
	}
	if config.Provider == run.Azure {
		e.base = azureBase(e.base, config.API)
	}
	return e, nil
}

func newTransport(config Config) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if config.PublicOnly {
		// A proxy would resolve the name itself, and so bypass the guard's check of the address.
		transport.Proxy = nil
		transport.DialContext = egress.Guard{}.DialContext
	}
	if config.Impatient {
		dial := transport.DialContext
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, impatientTimeout)
			defer cancel()
			return dial(ctx, network, address)
		}
		transport.TLSHandshakeTimeout = impatientTimeout
	}
	return transport
}

// UsualBaseURL returns the address of the provider's own API. For Azure, which has one for each customer, it is an example.
func (e *Endpoint) UsualBaseURL() string {
	switch e.Provider {
	case run.Anthropic:
		return "https://api.anthropic.com"
	case run.OpenAI:
		return "https://api.openai.com/v1"
	case run.Gemini:
		return "https://generativelanguage.googleapis.com"
	case run.Bedrock:
		return "https://bedrock-runtime." + e.Region + ".amazonaws.com"
	case run.Vertex:
		return vertexBaseURL(e.vertexRegion())
	default:
		return "https://RESOURCE.openai.azure.com"
	}
}

// Address returns the base URL without any credentials, for use in messages.
func (e *Endpoint) Address() string {
	return e.base.Scheme + "://" + e.base.Host + e.base.EscapedPath()
}

// Close closes the connections that are kept for reuse.
func (e *Endpoint) Close() { e.transport.CloseIdleConnections() }

// Send sends a request once, and follows no redirect. A sign-in that fails gives a *run.Failure.
func (e *Endpoint) Send(ctx context.Context, request Request) (Attempt, error) {
	attempt := Attempt{Secrets: secretsInURL(e.base)}
	request.Header = passedHeaders(request.Header)
	request.Query = passedQuery(request.Query)

	var prepare func(context.Context, Request) (*http.Request, []string, error)
	switch e.Provider {
	case run.Bedrock:
		prepare = e.prepareForBedrock
	case run.Vertex:
		prepare = e.prepareForVertex
	case run.Azure:
		prepare = e.prepareForAzure
	default:
		prepare = e.preparePlain
	}
	out, secrets, err := prepare(ctx, request)
	attempt.Secrets = append(attempt.Secrets, secrets...)
	if err != nil {
		return attempt, err
	}

	var written atomic.Bool
	trace := &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { written.Store(info.Err == nil) },
	}
	response, err := e.transport.RoundTrip(out.WithContext(httptrace.WithClientTrace(ctx, trace))) //nolint:bodyclose // The caller closes it.
	attempt.Sent = written.Load()
	if err != nil {
		return attempt, err
	}
	if e.Provider == run.Bedrock {
		decodeEventStream(response)
	}
	attempt.Response = response
	return attempt, nil
}

// newRequest builds an HTTP request for a path below the base URL. The path is in its escaped form.
func (e *Endpoint) newRequest(ctx context.Context, request Request, escapedPath string) (*http.Request, error) {
	query := e.base.Query()
	for name, values := range request.Query {
		query[name] = values
	}
	address := strings.TrimRight(e.Address(), "/") + escapedPath
	out, err := http.NewRequestWithContext(ctx, request.Method, address, bytes.NewReader(request.Body))
	if err != nil {
		return nil, fmt.Errorf("build the request: %w", err)
	}
	out.URL.RawQuery = query.Encode()
	out.Header = request.Header
	if e.base.User != nil {
		out.Header.Set("Authorization", egress.BasicAuth(e.base.User))
	}
	return out, nil
}

// Only these headers and query parameters pass from the agent to the provider. Others could carry
// the run's token, select another account or method, or ask for a reply that cannot be metered.
// Without Accept-Encoding, the transport asks for gzip only and decompresses the reply for metering.
var (
	passedHeader = regexp.MustCompile(`(?i)^(accept|content-type|user-agent|anthropic-(version|beta|dangerous-direct-browser-access)|` +
		`openai-beta|x-stainless-.*|x-app|x-claude-code-.*|x-goog-api-client|http-referer|x-title|originator|session[-_]id)$`)
	passedParameters = []string{"beta", "alt", "limit", "after_id", "before_id", "pageSize", "pageToken", "client_version"}
)

func passedHeaders(header http.Header) http.Header {
	passed := http.Header{}
	for name, values := range header {
		if passedHeader.MatchString(name) {
			passed[name] = slices.Clone(values)
		}
	}
	return passed
}

func passedQuery(query url.Values) url.Values {
	passed := url.Values{}
	for name, values := range query {
		if slices.Contains(passedParameters, name) {
			passed[name] = values
		}
	}
	return passed
}

// secretsInURL returns the parts of a base URL that may be credentials: the user, the password and the query values.
func secretsInURL(base *url.URL) []string {
	var secrets []string
	if base.User != nil {
		password, _ := base.User.Password()
		encoded := strings.TrimPrefix(egress.BasicAuth(base.User), "Basic ")
		secrets = append(secrets, base.User.Username(), password, encoded)
	}
	for _, values := range base.Query() {
		secrets = append(secrets, values...)
	}
	return secrets
}
