package egress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

const token = "run-token"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// notes is a list that handlers add to.
type notes struct {
	mu    sync.Mutex
	lines []string
}

func (n *notes) add(line string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lines = append(n.lines, line)
}

func (n *notes) take() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	lines := n.lines
	n.lines = nil
	return lines
}

// network is a made-up internet. Whatever is dialed, the connection goes to one of the test's own servers or fails.
type network struct {
	names   map[string][]string
	servers map[string]*httptest.Server
	lookups notes
	dials   notes
}

func (n *network) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
	n.lookups.add(host)
	for _, text := range n.names[host] {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	if addrs == nil {
		err = &net.DNSError{Name: host, Err: "no such host"}
	}
	return addrs, err
}

func (n *network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	n.dials.add(address)
	if server := n.servers[address]; server != nil {
		return new(net.Dialer).DialContext(ctx, kind, server.Listener.Addr().String())
	}
	return nil, fmt.Errorf("nothing is at %s", address)
}

func (n *network) proxy(t *testing.T, config Config) *Proxy {
	config.Resolver, config.Dial = n, n.dial
	p := New(config)
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// echo answers with the request's host, path and credentials.
var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Host, r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("Proxy-Authorization"))
})

// ask gives a request straight to the proxy, with its target spelled as it is.
func ask(t *testing.T, p *Proxy, method, target string) (int, string) {
	request := httptest.NewRequestWithContext(t.Context(), method, target, nil)
	request.Header.Set("Proxy-Authorization", basic(url.UserPassword("any", token)))
	answer := httptest.NewRecorder()
	p.ServeHTTP(answer, request)
	return answer.Code, answer.Body.String()
}

// fetchTLS gets https://example.com, the name in httptest's certificate, through a tunnel.
func fetchTLS(t *testing.T, p *Proxy, origin *httptest.Server) (string, error) {
	transport := origin.Client().Transport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	transport.DialContext = nil
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", User: url.UserPassword("any", token), Host: serve(t, p).Listener.Addr().String()})
	response, err := (&http.Client{Transport: transport}).Get("https://example.com/page")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// machine reads a host that has only these variables, and these files in a home folder, which $HOME stands for.
func machine(t *testing.T, env, files map[string]string) (Host, error) {
	home := t.TempDir()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
	}
	return readHost(func(key string) string { return strings.ReplaceAll(env[key], "$HOME", home) }, home, home)
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
