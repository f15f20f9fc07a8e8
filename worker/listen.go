package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// site is something that dispatchd serves over HTTP.
type site struct {
	// address is the value of setting, and may be empty.
	setting, address string
	// memo is the file that remembers the port on loopback.
	memo string
}

// listen opens the ports of the API, and those of the bundled Temporal UI. The caller closes them, after an error too.
func (d *daemon) listen() (err error) {
	var secure *tls.Config
	if d.TLSCert != "" || d.TLSKey != "" {
		certificate, err := tls.LoadX509KeyPair(d.TLSCert, d.TLSKey)
		if err != nil || d.Listen == "" {
			return errors.Join(errors.New("TLS needs DISPATCH_LISTEN, and a matching pair of PEM files in DISPATCH_TLS_CERT and DISPATCH_TLS_KEY"), err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	d.apiPorts, err = site{"DISPATCH_LISTEN", d.Listen, d.dir.Path("address")}.open(secure)
	if err == nil && d.TemporalAddress == "" {
		d.uiPorts, err = site{"DISPATCH_TEMPORAL_UI_LISTEN", d.TemporalUIListen, d.dir.Path("temporal-ui-address")}.open(secure)
	}
	return err
}

// open returns a plain port on loopback, for the clients of this data folder, and then the one with TLS, if there is one.
func (s site) open(secure *tls.Config) ([]net.Listener, error) {
	if secure == nil || s.address == "" {
		local, err := s.openLocally(s.address)
		if err != nil {
			return nil, err
		}
		return []net.Listener{local}, nil
	}
	public, err := s.bind(s.address)
	if err != nil {
		return nil, err
	}
	local, err := s.openLocally("")
	if err != nil {
		return nil, errors.Join(err, public.Close())
	}
	slog.Info("serving TLS", "url", "https://"+public.Addr().String(), "for", s.setting)
	return []net.Listener{local, tls.NewListener(public, secure)}, nil
}

// openLocally opens a port on loopback. Unless told which, it takes the last one again, so that open pages stay good.
func (s site) openLocally(address string) (net.Listener, error) {
	if address == "" {
		last, _ := os.ReadFile(s.memo)
		listener, err := s.openLocally(cmp.Or(string(last), "127.0.0.1:0"))
		if err != nil {
			listener, err = s.openLocally("127.0.0.1:0")
		}
		if err != nil {
			return nil, err
		}
		return listener, atomicfile.Write(s.memo, []byte(listener.Addr().String()), atomicfile.Options{})
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot listen on %q: without TLS, %s must be a loopback HOST:PORT; set DISPATCH_TLS_CERT and DISPATCH_TLS_KEY to serve others", address, s.setting)
	}
	return s.bind(resolved.String())
}

func (s site) bind(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the port of %s is already in use: set %s to another, or to 127.0.0.1:0 for any free one", address, s.setting)
	}
	return listener, err
}

// serveHTTP answers on a port until ctx ends, and then gives the requests under way a moment to finish.
func serveHTTP(ctx context.Context, port net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx }, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(port) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = errors.Join(server.Shutdown(grace), server.Close()) // the process is about to end
		return nil
	}
}
