package worker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/home"
)

// listen opens the API's ports. The first is always plain HTTP on loopback, for the clients of this data folder.
func (d *daemon) listen() ([]net.Listener, error) {
	if d.TLSCert == "" && d.TLSKey == "" {
		local, err := listenLocally(d.dir, d.Listen)
		return []net.Listener{local}, err
	}
	certificate, err := tls.LoadX509KeyPair(d.TLSCert, d.TLSKey)
	if err != nil || d.Listen == "" {
		return nil, errors.Join(errors.New("TLS needs DISPATCH_LISTEN, and a matching pair of PEM files in DISPATCH_TLS_CERT and DISPATCH_TLS_KEY"), err)
	}
	public, err := bind(d.Listen)
	if err != nil {
		return nil, err
	}
	local, err := listenLocally(d.dir, "")
	if err != nil {
		return nil, errors.Join(err, public.Close())
	}
	slog.Info("serving TLS", "url", "https://"+public.Addr().String())
	return []net.Listener{local, tls.NewListener(public, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})}, nil
}

// listenLocally opens a port on loopback. Unless told which, it takes the last one again, so that links and cookies stay good.
func listenLocally(dir home.Dir, address string) (net.Listener, error) {
	if address == "" {
		last, _ := os.ReadFile(dir.Path("address"))
		listener, err := listenLocally(dir, cmp.Or(string(last), "127.0.0.1:0"))
		if err != nil {
			listener, err = listenLocally(dir, "127.0.0.1:0")
		}
		if err != nil {
			return nil, err
		}
		return listener, home.Replace(dir.Path("address"), []byte(listener.Addr().String()))
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot listen on %q: without TLS, DISPATCH_LISTEN must be a loopback HOST:PORT; set DISPATCH_TLS_CERT and DISPATCH_TLS_KEY to serve others", address)
	}
	return bind(resolved.String())
}

func bind(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the port of %s is already in use: set DISPATCH_LISTEN to another, or to 127.0.0.1:0 for any free one", address)
	}
	return listener, err
}
