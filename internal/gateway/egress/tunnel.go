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

	"github.com/dispatch/dispatch/internal/platform/connjoin"
	"golang.org/x/net/proxy"
)

const tunnelEstablished = "HTTP/1.1 200 Connection established\r\n\r\n"

// tunnel serves a CONNECT request. The traffic is not inspected, unless a package manager is calling a registry.
func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request) error {
	checked, err := p.admit(r.Context(), &url.URL{Scheme: "https", Host: r.URL.Host})
	if err != nil {
		return err
	}
	if p.intercepts(checked.Target, r.UserAgent()) {
		return p.intercept(w, checked)
	}
	server, fromServer, err := p.connect(r.Context(), checked)
	if err != nil {
		return err
	}
	defer server.Close()
	client, fromClient, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return fmt.Errorf("take over the client's connection: %w", err)
	}
	defer client.Close()

	closeBoth := func() {
		_ = client.Close()
		_ = server.Close()
	}
	// The request's context cannot be used from here on, because it also ends when the client has merely finished sending.
	stop := context.AfterFunc(p.closed, closeBoth)
	defer stop()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(server, fromClient); err != nil {
			_ = server.Close()
			return
		}
		if err := connjoin.CloseWrite(server); err != nil {
			_ = server.Close()
		}
	}()
	// Copy errors need no reporting: each side sees its connection close.
	_, _ = io.Copy(client, io.MultiReader(strings.NewReader(tunnelEstablished), fromServer))
	closeBoth()
	<-sent
	return nil
}

// connect opens a connection to the target, through the machine's own proxy if the route has one.
// The caller must read from the returned reader, which may hold data that was read ahead.
func (p *Proxy) connect(ctx context.Context, checked route) (net.Conn, io.Reader, error) {
	conn, err := p.firstHop(ctx, checked)
	if err != nil {
		return nil, nil, err
	}
	if checked.via == nil {
		return conn, conn, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	hop := conn
	if checked.via.Scheme == "https" {
		hop = tls.Client(conn, &tls.Config{ServerName: checked.via.Hostname(), RootCAs: p.config.Host.Roots})
	}
	reader := bufio.NewReader(hop)
	if strings.HasPrefix(checked.via.Scheme, "socks") {
		err = connectBySOCKS(hop, checked)
	} else {
		err = connectByHTTP(hop, reader, checked)
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return hop, reader, nil
}

// connectByHTTP asks the HTTP proxy at the other end of hop for a tunnel to the target.
func connectByHTTP(hop net.Conn, reader *bufio.Reader, checked route) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: checked.Address()}, Host: checked.Address(), Header: http.Header{}}
	if checked.via.User != nil {
		request.Header.Set("Proxy-Authorization", BasicAuth(checked.via.User))
	}
	if err := request.Write(hop); err != nil {
		return fmt.Errorf("the server's own proxy: %w", err)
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

// connectBySOCKS asks the SOCKS proxy at the other end of hop for a connection to the target.
func connectBySOCKS(hop net.Conn, checked route) error {
	dialer, err := proxy.FromURL(checked.via, openDialer{hop})
	if err != nil {
		return fmt.Errorf("the server's own proxy: %w", err)
	}
	_, err = dialer.Dial("tcp", checked.Address())
	return err
}

// openDialer is a proxy.Dialer that returns a connection that is already open.
type openDialer struct{ conn net.Conn }

func (d openDialer) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
