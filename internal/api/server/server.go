// Package server is the HTTP API.
//
// routes.go lists every route. A request first passes middleware.go, which authenticates it and applies its idempotency key.
// huma then parses it into the handler's input struct. The handler authorizes the user (access.go), calls a use case in a package
// under control or host, and returns the result for huma to encode.
package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/dispatch/dispatch/internal/api/console"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/host/doctor"
	"github.com/dispatch/dispatch/internal/host/forgewatch"
	"github.com/dispatch/dispatch/internal/host/intake"
	"github.com/dispatch/dispatch/internal/host/landing"
	"github.com/dispatch/dispatch/internal/host/models"
	"github.com/dispatch/dispatch/internal/host/preview"
	"github.com/dispatch/dispatch/internal/host/pulls"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/engine"
)

// Config holds the services that the API calls, and its own settings.
type Config struct {
	DB           *store.Store
	Keys         *keyring.Keyring
	Runs         *runs.Service
	Automations  *automations.Service
	Hosts        *hosts.Service
	Recall       *recall.Service
	Intake       *intake.Service
	Landings     *landing.Service
	Pulls        *pulls.Service
	Watcher      *forgewatch.Watcher
	Models       *models.Service
	Spaces       *spaces.Manager
	Environments *runenv.Service
	Previews     *preview.Service
	Doctor       *doctor.Doctor
	Engine       *engine.Engine

	Home home.Dir
	// Token is the owner's token.
	Token string
	// MetricsToken opens /metrics, and nothing else.
	MetricsToken string
	// Temporal describes the Temporal cluster in use, for messages to the user.
	Temporal string
	// TemporalUIPorts are where the bundled Temporal UI is served. The first is on loopback. The second, if there is one, has TLS.
	TemporalUIPorts []net.Listener
	// TLS is that of the API's public port, if it has one.
	TLS *tls.Config
	// Stop asks the server to stop, and Stopping is closed once it has begun to.
	Stop     func()
	Stopping <-chan struct{}
}

type server struct {
	Config
	consoleCodes  loginCodes
	temporalCodes loginCodes
	// previews counts those that the server serves on ports of their own.
	previews atomic.Int32
}

// New returns two handlers: one for the API and the console, and one to serve on TemporalUIPorts.
func New(config Config) (api, temporalUI http.Handler) {
	s := &server{Config: config}
	mux := http.NewServeMux()
	newRouter(s, mux)
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, r, notFound("route", r.Method+" "+r.URL.Path))
	})
	s.addMonitoringRoutes(mux)
	console.Mount(mux)
	mux.HandleFunc("POST "+webhookPath+"{watch}", s.takeWebhook)
	mux.HandleFunc("POST /login", s.signIn)
	return guardBrowsers(mux), s.temporalUIHandler()
}

// guardBrowsers refuses two kinds of request that another site's page can make a browser send. One is a cross-site request.
// The other is DNS rebinding, in which the site points its own name at this machine. So without TLS, the Host header must be
// localhost or an IP address. With TLS, the certificate already proves that the name is this server's.
func guardBrowsers(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := hostname(r.Host)
		cannotBeRebound := strings.EqualFold(host, "localhost") || net.ParseIP(host) != nil
		if r.TLS == nil && !cannotBeRebound {
			writeError(w, r, forbiddenError("without TLS, this server answers only to localhost or an IP address: put one in the URL, or in your proxy's Host header"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// hostname removes the port from a Host header.
func hostname(host string) string { return (&url.URL{Host: host}).Hostname() }
