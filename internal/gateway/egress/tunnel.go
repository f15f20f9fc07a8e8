package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/proxy"
)

const tunnelEstablished = "HTTP/1.1 200 Connection established\r\n\r\n"

// tunnel serves CONNECT. What passes through is not read, unless a package manager is calling a registry.
func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request) error {
	way, err := p.admit(r.Context(), &url.URL{Scheme: "https", Host: r.URL.Host})
	if err != nil {
		return err
	}
	if p.intercepts(way.target, r.UserAgent()) {
		return p.intercept(w, way)
	}
	server, fromServer, err := p.connect(r.Context(), way)
	if err != nil {
		return err
	}
	defer server.Close()
	client, early, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	// The request's context is no guide from here on: a client that has only finished sending ends it.
	defer context.AfterFunc(p.closed, func() { _, _ = client.Close(), server.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, err := io.Copy(server, early)
		if half, ok := server.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			_ = server.Close()
		}
	}()
	// Either side learns of an error in the copies from its connection closing.
	_, _ = io.Copy(client, io.MultiReader(strings.NewReader(tunnelEstablished), fromServer))
	_, _ = client.Close(), server.Close()
	<-sent
	return nil
}

// connect returns a connection to the target, and a reader for it that includes anything read ahead.
func (p *Proxy) connect(ctx context.Context, way route) (net.Conn, io.Reader, error) {
	conn, err := p.firstHop(ctx, way)
	if err != nil || way.via == nil {
		return conn, conn, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	hop := conn
	if way.via.Scheme == "https" {
		hop = tls.Client(conn, &tls.Config{ServerName: way.via.Hostname(), RootCAs: p.config.Host.Roots})
	}
	reader := bufio.NewReader(hop)
	if strings.HasPrefix(way.via.Scheme, "socks") {
		err = askSOCKS(hop, way)
	} else {
		err = askHTTP(hop, reader, way)
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return hop, reader, nil
}

func askHTTP(hop net.Conn, reader *bufio.Reader, way route) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: way.address()}, Host: way.address(), Header: http.Header{}}
	if way.via.User != nil {
		request.Header.Set("Proxy-Authorization", BasicAuth(way.via.User))
	}
	if err := request.Write(hop); err != nil {
		return err
	}
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // The body is the tunnel.
	switch {
	case err != nil:
		return fmt.Errorf("the server's own proxy: %w", err)
	case response.StatusCode == http.StatusProxyAuthRequired:
		return errHostProxyLogin
	case response.StatusCode/100 != 2:
		return fmt.Errorf("the server's own proxy answered %d", response.StatusCode)
	}
	return nil
}

func askSOCKS(hop net.Conn, way route) error {
	dialer, err := proxy.FromURL(way.via, dialed{hop})
	if err == nil {
		_, err = dialer.Dial("tcp", way.address())
	}
	return err
}

// dialed is a proxy.Dialer for a connection that is open already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
