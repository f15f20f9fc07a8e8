// Package server is the HTTP API. It checks who asks and what for, and leaves the work to other packages.
package server

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/dispatch/dispatch/internal/api/console"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/engine"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Config is what the API serves.
type Config struct {
	Home        home.Dir
	Token       string
	DB          *store.Store
	Runs        *runs.Service
	Automations *automations.Service
	Hosts       *hosts.Service
	Recall      *recall.Service
	Forge       *forgeauth.Service
	Host        *local.Host
	Spaces      *spaces.Manager
	Trees       *worktree.Manager
	Reserve     *disk.Reserve
	Engine      *engine.Engine
	// MetricsToken opens /metrics, and nothing else.
	MetricsToken string
	// Temporal describes the cluster in use, for people.
	Temporal string
	// TemporalUIPorts are where the bundled server's UI is shown: one on loopback, and then perhaps one with TLS.
	TemporalUIPorts []net.Listener
	// Stopping is closed when the server begins to stop, which Stop asks for.
	Stopping <-chan struct{}
	Stop     func()
}

type server struct {
	Config
	consoleCodes, temporalCodes loginCodes
}

// New returns the handler of the API and the console, and the one to serve on TemporalUIPorts.
func New(config Config) (api, temporalUI http.Handler) {
	s := &server{Config: config}
	mux := http.NewServeMux()
	for pattern, route := range s.ownerRoutes() {
		mux.Handle(pattern, s.admit(false, route.strict(s.idempotent(route))))
	}
	for pattern, route := range s.memberRoutes() {
		mux.Handle(pattern, s.admit(true, route.strict(s.idempotent(route))))
	}
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		fail(w, r, hidden("route", r.Method+" "+r.URL.Path))
	})
	s.monitor(mux)
	console.Mount(mux)
	mux.HandleFunc("POST /login", s.signIn)
	return guardBrowsers(mux), s.temporalUI()
}

// guardBrowsers refuses what another site's page makes a browser send: a cross-site request, or one to a name that the
// site has pointed at this machine. Over TLS, the certificate already vouches for the name.
func guardBrowsers(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := hostname(r); r.TLS == nil && !strings.EqualFold(host, "localhost") && net.ParseIP(host) == nil {
			fail(w, r, forbidden("without TLS, this server answers only to localhost or an IP address: put one in the URL, or in your proxy's Host header"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostname(r *http.Request) string { return (&url.URL{Host: r.Host}).Hostname() }
