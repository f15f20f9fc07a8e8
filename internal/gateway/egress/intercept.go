package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/netrule"
)

// packageManager matches the User-Agent of the clients that take their trusted certificates from the sandbox's
// environment. It matches an empty one too, because Node and Python send none with CONNECT. Other clients,
// such as Java, have certificate stores of their own and would reject the proxy's certificate.
var packageManager = regexp.MustCompile(`(?i)^($|(cargo|uv|pip|npm|pnpm|yarn|node|bun)\b)`)

// intercepts reports whether the proxy should decrypt a tunnel, so that it can serve package files from its cache, and add a mirror's login.
func (p *Proxy) intercepts(target netrule.Target, userAgent string) bool {
	host := p.config.Host
	if host.Downloads == nil || host.Authority == nil {
		return false
	}
	// Go takes its trusted certificates from the environment on Linux only. Elsewhere it asks the system.
	goTool := strings.HasPrefix(userAgent, "Go-http-client/") && runtime.GOOS == "linux"
	if !goTool && !packageManager.MatchString(userAgent) {
		return false
	}
	registry := publicFileHost(target)
	for _, mirror := range host.Mirrors {
		if mirror.target != target {
			continue
		}
		if mirror.Unverified {
			return false
		}
		if mirror.URL.Scheme == "https" && !mirror.StandInOnly {
			registry = true
		}
	}
	return registry
}

// intercept terminates a tunnel's TLS and serves the requests inside it. Each one is relayed
// to the target that the tunnel was admitted for, whatever its Host header says.
func (p *Proxy) intercept(w http.ResponseWriter, checked route) error {
	certificate, err := p.config.Host.Authority.issue(checked.Host)
	if err != nil {
		return err
	}
	client, readAhead, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return fmt.Errorf("take over the client's connection: %w", err)
	}
	defer client.Close()
	stop := context.AfterFunc(p.closed, func() { _ = client.Close() })
	defer stop()
	if _, err := io.WriteString(client, tunnelEstablished); err != nil {
		return nil //nolint:nilerr // The client has left, so nobody can be told.
	}
	listener := &oneConnection{
		conn: tls.Server(bufferedConn{client, readAhead}, &tls.Config{Certificates: []tls.Certificate{certificate}}),
		done: make(chan struct{}),
	}
	server := http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r = r.Clone(r.Context())
			destination := *r.URL
			destination.Scheme = "https"
			destination.Opaque = ""
			destination.Host = strings.TrimSuffix(checked.Address(), ":443")
			// A protocol upgrade would hijack the connection, which this server has to stay in charge of.
			r.Header.Del("Upgrade")
			if err := p.relay(w, r, destination, checked); err != nil {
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
		// A failed handshake is not logged here. The client notices it and reports it.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	_ = server.Serve(listener) // It returns once the connection has ended.
	return nil
}

// bufferedConn is a connection whose reads go through a reader that may already hold some of its data.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// oneConnection is a net.Listener that yields one connection that is already open, and then blocks until it is closed.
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
