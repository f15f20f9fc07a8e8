// Package server is the HTTP API. It checks who asks and what for, and leaves the work to other packages.
package server

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/dispatch/dispatch/internal/console"
	"github.com/dispatch/dispatch/internal/engine"
	"github.com/dispatch/dispatch/internal/home"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/runner"
	"github.com/dispatch/dispatch/internal/store"
)

// Config is what the API serves.
type Config struct {
	Home   home.Dir
	Token  string
	DB     *store.Store
	Runs   *lifecycle.Service
	Runner *runner.Runner
	Engine *engine.Engine
	// MetricsToken opens /metrics, and nothing else.
	MetricsToken string
	// Temporal describes the cluster in use, for people.
	Temporal string
	// Stopping is closed when the server begins to stop, which Stop asks for.
	Stopping <-chan struct{}
	Stop     func()
}

type server struct {
	Config
	codes loginCodes
}

// New returns the handler of every route.
func New(config Config) http.Handler {
	s := &server{Config: config}
	mux := http.NewServeMux()
	for pattern, route := range s.ownerRoutes() {
		mux.Handle(pattern, s.admit(false, route.handle))
	}
	for pattern, route := range s.memberRoutes() {
		mux.Handle(pattern, s.admit(true, route.handle))
	}
	s.monitor(mux)
	console.Mount(mux)
	mux.HandleFunc("POST /login", s.signIn)
	mux.HandleFunc("GET /login", s.login)
	if ui := s.Engine.UI(); ui != nil {
		mux.Handle(engine.UIPath, s.requireCookie(ui))
	}
	return guardBrowsers(mux)
}

// guardBrowsers refuses what another site's page makes a browser send: a cross-site request, or one to a name that the
// site has pointed at this machine. Over TLS, the certificate already vouches for the name.
func guardBrowsers(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if r.TLS == nil && !strings.EqualFold(host, "localhost") && net.ParseIP(host) == nil {
			fail(w, r, forbidden("without TLS, this server answers only to localhost or an IP address: put one in the URL, or in your proxy's Host header"))
			return
		}
		next.ServeHTTP(w, r)
	})
}
