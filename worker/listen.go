package worker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/platform/home"
)

// anyLoopbackPort has the system choose a free port on loopback.
const anyLoopbackPort = "127.0.0.1:0"

// ports are the server's open listeners. Each list has a plain port on loopback first, and then the one with TLS, if there is one.
type ports struct {
	// tls is nil unless the server has a public port.
	tls *tls.Config
	api []net.Listener
	// temporalUI is empty unless the bundled Temporal server is used.
	temporalUI []net.Listener
}

func (p ports) close() {
	for _, port := range slices.Concat(p.api, p.temporalUI) {
		port.Close()
	}
}

// openPorts opens the ports of the API, and those of the bundled Temporal UI.
func openPorts(config Config, dir home.Dir) (opened ports, err error) {
	tlsConfig, err := loadTLS(config)
	if err != nil {
		return ports{}, err
	}
	opened.tls = tlsConfig

	api := site{variable: "DISPATCH_LISTEN", address: config.Listen, lastAddressFile: dir.Path("address")}
	opened.api, err = api.listen(tlsConfig)
	if err != nil {
		return ports{}, err
	}
	if config.TemporalAddress != "" {
		return opened, nil
	}
	temporalUI := site{variable: "DISPATCH_TEMPORAL_UI_LISTEN", address: config.TemporalUIListen, lastAddressFile: dir.Path("temporal-ui-address")}
	opened.temporalUI, err = temporalUI.listen(tlsConfig)
	if err != nil {
		opened.close()
		return ports{}, err
	}
	return opened, nil
}

// loadTLS returns nil if the configuration asks for no TLS.
func loadTLS(config Config) (*tls.Config, error) {
	const requirement = "TLS needs DISPATCH_LISTEN, and a matching pair of PEM files in DISPATCH_TLS_CERT and DISPATCH_TLS_KEY"
	if config.TLSCert == "" && config.TLSKey == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(config.TLSCert, config.TLSKey)
	if err != nil {
		return nil, errors.Join(errors.New(requirement), err)
	}
	if config.Listen == "" {
		return nil, errors.New(requirement)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

// site is something that dispatchd serves over HTTP: the API, or the Temporal UI.
type site struct {
	// address is where the user wants the site, or empty. variable is the setting that it came from, for messages.
	variable, address string
	// lastAddressFile remembers the port on loopback that the server chose for itself.
	lastAddressFile string
}

// listen returns a plain port on loopback, for the clients of this data folder, and then the one with TLS, if there is one.
func (s site) listen(tlsConfig *tls.Config) ([]net.Listener, error) {
	if s.address == "" {
		return only(s.listenOnLastPort())
	}
	if tlsConfig == nil {
		return only(s.listenOnLoopback(s.address))
	}
	public, err := s.bind(s.address)
	if err != nil {
		return nil, err
	}
	loopback, err := s.listenOnLastPort()
	if err != nil {
		return nil, errors.Join(err, public.Close())
	}
	slog.Info("serving TLS", "url", "https://"+public.Addr().String(), "for", s.variable)
	return []net.Listener{loopback, tls.NewListener(public, tlsConfig)}, nil
}

// only turns the result of opening one port into a list.
func only(listener net.Listener, err error) ([]net.Listener, error) {
	if err != nil {
		return nil, err
	}
	return []net.Listener{listener}, nil
}

// listenOnLastPort opens the loopback port that the last server used, so that open browser pages keep working.
// If that one is taken, it opens any other.
func (s site) listenOnLastPort() (net.Listener, error) {
	last, _ := os.ReadFile(s.lastAddressFile) // The first server finds no file.
	listener, err := s.listenOnLoopback(cmp.Or(string(last), anyLoopbackPort))
	if err != nil {
		listener, err = s.listenOnLoopback(anyLoopbackPort)
	}
	if err != nil {
		return nil, err
	}
	if err := atomicfile.Write(s.lastAddressFile, []byte(listener.Addr().String()), atomicfile.Options{}); err != nil {
		listener.Close()
		return nil, fmt.Errorf("remember the port: %w", err)
	}
	return listener, nil
}

// listenOnLoopback opens a port without TLS. It refuses an address that other machines could reach. A bare ":PORT" means loopback.
func (s site) listenOnLoopback(address string) (net.Listener, error) {
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	isLoopback := err == nil && resolved.IP.IsLoopback()
	if !isLoopback {
		return nil, fmt.Errorf("cannot listen on %q: without TLS, %s must be a loopback HOST:PORT; set DISPATCH_TLS_CERT and DISPATCH_TLS_KEY to serve others", address, s.variable)
	}
	return s.bind(resolved.String())
}

func (s site) bind(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the port of %s is already in use: set %s to another, or to 127.0.0.1:0 for any free one", address, s.variable)
	}
	return listener, err
}
