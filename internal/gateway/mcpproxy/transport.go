package mcpproxy

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/netrule"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/tidwall/gjson"
)

// Remote returns the way to a server at a URL, whose references have been filled in. It adds the server's headers outside the
// sandbox, and sends nothing to any other origin. The owner has named the host, so it may be private, but a list can still deny it.
func Remote(server team.MCPServer, host egress.Host, lists []team.Network) (Connection, error) {
	address, err := url.Parse(server.URL)
	if err != nil || !credential.IsWebURL(server.URL) {
		return Connection{}, errors.New("its url is not an http or https URL")
	}
	target, err := egress.TargetOf(address)
	if err != nil {
		return Connection{}, err
	}
	if decision := netrule.New([]netrule.Target{target}, lists).Decide(target); decision.Refusal != "" {
		return Connection{}, fmt.Errorf("%s cannot be reached: %s", target, decision.Refusal)
	}

	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: host.Roots}, IdleConnTimeout: 30 * time.Second}
	if host.Proxy != nil {
		transport.Proxy = func(r *http.Request) (*url.URL, error) { return host.Proxy(r.URL) }
	}
	signer := &signingTransport{next: transport, origin: address, headers: server.Headers}
	client := &http.Client{Transport: signer}

	connection := Connection{Complaint: signer.complaint}
	connection.Transport = &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: client, DisableStandaloneSSE: true}
	if server.Type == "sse" {
		connection.Transport = &mcp.SSEClientTransport{Endpoint: server.URL, HTTPClient: client}
	}
	return connection, nil
}

// signingTransport adds a server's headers to the requests for its origin, and refuses all others.
type signingTransport struct {
	next    http.RoundTripper
	origin  *url.URL
	headers map[string]string
	// rejected is set once the server has refused the credentials.
	rejected atomic.Bool
}

func (t *signingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != t.origin.Scheme || r.URL.Host != t.origin.Host {
		return nil, fmt.Errorf("it leads on to %s: give that as its url", r.URL.Host)
	}
	r = r.Clone(r.Context())
	for name, value := range t.headers {
		r.Header.Set(name, value)
	}
	response, err := t.next.RoundTrip(r)
	if err == nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden) {
		t.rejected.Store(true)
	}
	return response, err
}

func (t *signingTransport) complaint() string {
	if !t.rejected.Load() {
		return ""
	}
	return `It wants credentials, and cannot be signed in to with a browser: give it a header such as "Authorization: Bearer ${TOKEN}".`
}

// stderrBytes is how much of the end of a local server's stderr is quoted when it fails.
const stderrBytes = 500

// Local returns the way to a server that speaks on its standard streams. wait must copy the server's output to the two
// writers, and return once the server has ended.
func Local(stdin io.WriteCloser, wait func(stdout, stderr io.Writer) error) Connection {
	stdout, stdoutWrite := io.Pipe()
	stderr := &sharedTail{tail: proc.Tail{Limit: stderrBytes}}
	var ending error
	ended := make(chan struct{})
	go func() {
		ending = cmp.Or(wait(stdoutWrite, stderr), errors.New("it has ended"))
		close(ended)
		stdoutWrite.CloseWithError(ending)
	}()
	explain := func(err error) error {
		// A write to a server that has failed can break before its exit is known.
		select {
		case <-ended:
			return ending
		case <-time.After(closePatience):
			return err
		}
	}
	return Connection{Transport: &mcp.IOTransport{Reader: onlyJSON(stdout), Writer: stdin}, Complaint: stderr.sentence, Explain: explain}
}

// maxMessageBytes bounds one message of a local server.
const maxMessageBytes = 64 << 20

// onlyJSON drops the lines that are no messages. Servers, and the package managers that start them, often print a greeting to stdout.
func onlyJSON(from *io.PipeReader) io.ReadCloser {
	filtered, write := io.Pipe()
	go func() {
		lines := bufio.NewScanner(from)
		lines.Buffer(nil, maxMessageBytes)
		var err error
		for err == nil && lines.Scan() {
			if line := lines.Bytes(); gjson.ValidBytes(line) && gjson.GetBytes(line, "jsonrpc").Exists() {
				_, err = fmt.Fprintf(write, "%s\n", line)
			}
		}
		write.CloseWithError(lines.Err())
		from.CloseWithError(err)
	}()
	return filtered
}

// sharedTail is a proc.Tail that is safe for concurrent use.
type sharedTail struct {
	mu   sync.Mutex
	tail proc.Tail
}

func (t *sharedTail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tail.Write(p)
}

func (t *sharedTail) sentence() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text := strings.TrimSpace(t.tail.String()); text != "" {
		return "Its stderr ends: " + run.Readable(text)
	}
	return ""
}
