package egress

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// packageManager matches the User-Agent of a CONNECT from a client that reads the sandbox's certificate variables.
// Node and Python send none. Others, such as Java, keep certificates of their own and would refuse the proxy's.
var packageManager = regexp.MustCompile(`(?i)^($|(cargo|uv|pip|npm|pnpm|yarn|node|bun)\b)`)

// intercepts reports whether the proxy answers a tunnel itself, so that it can serve package files from the store.
func (p *Proxy) intercepts(t target, userAgent string) bool {
	if p.config.Host.Downloads == nil || p.config.Host.Authority == nil {
		return false
	}
	// On macOS and Windows, Go asks the system which certificates to trust.
	goTool := strings.HasPrefix(userAgent, "Go-http-client/") && runtime.GOOS == "linux"
	if !goTool && !packageManager.MatchString(userAgent) {
		return false
	}
	if slices.ContainsFunc(p.config.Host.Mirrors, func(m Mirror) bool { return m.target == t && m.Unverified }) {
		return false
	}
	return publicFileHost(t) || slices.ContainsFunc(p.config.Host.Mirrors, func(m Mirror) bool { return m.target == t && m.URL.Scheme == "https" })
}

// intercept ends a tunnel's TLS here, and relays each request in it to the tunnel's target, whatever host it names.
func (p *Proxy) intercept(w http.ResponseWriter, way route) error {
	certificate, err := p.config.Host.Authority.issue(way.host)
	if err != nil {
		return err
	}
	client, early, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(p.closed, func() { _ = client.Close() })()
	if _, err := io.WriteString(client, tunnelEstablished); err != nil {
		return nil //nolint:nilerr // The client has left, so nobody can be told.
	}
	listener := &oneConnection{
		conn: tls.Server(bufferedConn{client, early}, &tls.Config{Certificates: []tls.Certificate{certificate}}),
		done: make(chan struct{}),
	}
	server := http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r = r.Clone(r.Context())
			destination := *r.URL
			destination.Scheme, destination.Opaque = "https", ""
			destination.Host = strings.TrimSuffix(way.address(), ":443")
			// An upgrade would take the connection away from this server.
			r.Header.Del("Upgrade")
			if err := p.relay(w, r, destination, way, ""); err != nil {
				p.fail(w, err)
			}
		}),
		BaseContext: func(net.Listener) context.Context { return p.closed },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				_ = listener.Close()
			}
		},
		ReadHeaderTimeout: time.Minute,
		// A failed handshake is the client's to report.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	_ = server.Serve(listener) // It returns once the connection has ended.
	return nil
}

// bufferedConn is a connection of which a part has been read ahead.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// oneConnection is a net.Listener for a connection that is open already.
type oneConnection struct {
	conn     net.Conn
	accepted bool
	done     chan struct{}
	closing  sync.Once
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConnection) Close() error {
	l.closing.Do(func() { close(l.done) })
	return nil
}

func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
