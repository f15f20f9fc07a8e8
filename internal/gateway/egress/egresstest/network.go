// Package egresstest simulates the internet, on loopback, for tests of the proxy and of the code that uses it.
package egresstest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"testing"
)

// Notes collects lines from handlers, for a test to check. It is safe for concurrent use.
type Notes struct {
	mu    sync.Mutex
	lines []string
}

// Add appends a line.
func (n *Notes) Add(line string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lines = append(n.lines, line)
}

// Take returns the lines, and forgets them.
func (n *Notes) Take() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	lines := n.lines
	n.lines = nil
	return lines
}

// Expect takes the lines, and fails the test unless they equal want.
func (n *Notes) Expect(t *testing.T, want ...string) {
	t.Helper()
	if got := n.Take(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Network resolves only the given Names and connects only to the given Servers. It notes every lookup and dial.
type Network struct {
	Names   map[string][]string
	Servers map[string]*httptest.Server
	Lookups Notes
	Dials   Notes
}

// LookupNetIP makes a Network an egress.Resolver.
func (n *Network) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
	n.Lookups.Add(host)
	for _, text := range n.Names[host] {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	if addrs == nil {
		err = &net.DNSError{Name: host, Err: "no such host"}
	}
	return addrs, err
}

// Dial is an egress.DialFunc.
func (n *Network) Dial(ctx context.Context, kind, address string) (net.Conn, error) {
	n.Dials.Add(address)
	if server := n.Servers[address]; server != nil {
		return new(net.Dialer).DialContext(ctx, kind, server.Listener.Addr().String())
	}
	return nil, fmt.Errorf("nothing is at %s", address)
}

// Serve serves on loopback until the test ends.
func Serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// Echo answers with the request's host, path and credentials.
var Echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Host, r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("Proxy-Authorization"))
})
