// Package gateway is a sandbox's only way out: one HTTP server for each run, on a unix socket.
// It swaps the run's token for the provider's key, meters every model call, and serves the
// run's tools, git upstreams and network proxy.
//
// A model request passes through these files in order: route.go checks it, failover.go chooses a target for it, exchange.go
// sends it there through package upstream, and relay.go passes the reply on while meter.go records its cost.
// translated.go is the detour for a fallback that speaks another API.
package gateway

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/gateway/mcpproxy"
	"github.com/dispatch/dispatch/internal/gateway/tape"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
)

const (
	// maxBodyBytes limits the size of a request, of a reply that is not streamed, and of one event of a stream.
	maxBodyBytes = 64 << 20
	// maxInFlight limits how many model requests one run may have open at once.
	maxInFlight = 64
)

// Config describes one run's gateway.
type Config struct {
	// Socket is the path of the unix socket to listen on.
	Socket string
	// Token is what the agent must present as its API key.
	Token string
	// Targets are the run's own model, whose API the agent speaks, and then its fallbacks.
	Targets []Target
	// Serving is the position of the target that served last, for a gateway that takes over from an earlier server's.
	Serving int
	// Effort, if set, replaces the effort in the agent's requests for the run's own model.
	Effort  run.Effort
	Catalog *catalog.Catalog
	Ledger  Ledger
	// Tools, if not nil, is served at /mcp to requests that carry the token.
	Tools http.Handler
	// MCP, if not nil, is served under /mcp/ to requests that carry the token.
	MCP http.Handler
	// Secrets masks the run's secrets in each request to a model. A model that has never seen one cannot repeat it in
	// pieces, which no mask on its streamed reply could catch.
	Secrets mask.Masker
	// Tape, if not nil, records the model's replies, or plays them back.
	Tape *tape.Tape
	// Git, if not nil, is served under /git/ to requests that carry the token.
	Git http.Handler
	// Proxy, if not nil, takes HTTP proxy requests. It checks the token itself.
	Proxy http.Handler
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// Gateway serves one run until it is closed.
type Gateway struct {
	config Config
	// api is the API that the agent speaks.
	api     run.Provider
	targets []*target
	// serving is the target that last began a reply.
	serving   *target
	servingMu sync.Mutex

	server *http.Server
	cancel context.CancelFunc
	// served is closed once the server has stopped accepting connections.
	served chan struct{}
	// slots is a semaphore, which holds an element for each model request in flight.
	slots chan struct{}
	// close calls shutDown once, however often it is called.
	close func() error
}

// Open starts a gateway on the configured socket. It returns a *run.InvalidError for a bad base URL or key.
func Open(config Config) (*Gateway, error) {
	if config.Token == "" || len(config.Targets) == 0 || config.Catalog == nil || config.Ledger == nil {
		return nil, errors.New("a gateway needs a token, a target, a catalogue and a ledger")
	}
	if config.Log == nil {
		config.Log = slog.Default()
	}
	targets, err := newTargets(config.Targets)
	if err != nil {
		return nil, err
	}
	listener, err := unixsock.Listen(config.Socket)
	if err != nil {
		return nil, fmt.Errorf("open the gateway's socket %s: %w", config.Socket, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gateway{
		config:  config,
		api:     targets[0].endpoint.API,
		targets: targets,
		serving: targets[min(config.Serving, len(targets)-1)],
		cancel:  cancel,
		served:  make(chan struct{}),
		slots:   make(chan struct{}, maxInFlight),
	}
	g.close = sync.OnceValue(g.shutDown)
	g.server = &http.Server{
		Handler:           http.HandlerFunc(g.serve),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}
	go func() {
		defer close(g.served)
		if err := g.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			config.Log.Error("the gateway stopped serving", "error", err)
		}
	}()
	return g, nil
}

// Close aborts the requests in flight, and returns once every model call has been recorded.
func (g *Gateway) Close() error { return g.close() }

func (g *Gateway) shutDown() error {
	err := g.server.Close()
	g.cancel()
	<-g.served
	// Holding every slot means that no request is left, and that none can start.
	for range maxInFlight {
		g.slots <- struct{}{}
	}
	for _, t := range g.targets {
		t.endpoint.Close()
	}
	return err
}

// serve authenticates a request and passes it to the proxy, the git gate, the tools or the model.
func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	if egress.Handles(r) && g.config.Proxy != nil {
		g.config.Proxy.ServeHTTP(w, r)
		return
	}
	if !g.hasToken(r) {
		g.refuse(w, http.StatusUnauthorized, "this is not the run's gateway token: use the key that the agent was started with")
		return
	}
	if strings.HasPrefix(r.URL.Path, gitgate.Prefix) && g.config.Git != nil {
		g.config.Git.ServeHTTP(w, r)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	if r.URL.Path == "/mcp" && g.config.Tools != nil {
		g.config.Tools.ServeHTTP(w, r)
		return
	}
	if strings.HasPrefix(r.URL.Path, mcpproxy.Prefix) && g.config.MCP != nil {
		g.config.MCP.ServeHTTP(w, r)
		return
	}
	g.serveModel(w, r)
}

// hasToken reports whether a request carries the run's token in any of the places where a provider's
// SDK puts its key. All places are compared, in constant time, so that timing reveals nothing.
func (g *Gateway) hasToken(r *http.Request) bool {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	matches := 0
	for _, offered := range []string{r.Header.Get("X-Api-Key"), bearer, r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key")} {
		matches |= subtle.ConstantTimeCompare([]byte(offered), []byte(g.config.Token))
	}
	return matches == 1
}

// refuse answers with an error of the gateway's own, and tells the agent's SDK not to retry.
func (g *Gateway) refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	forbidRetry(w.Header())
	w.WriteHeader(status)
	_, _ = w.Write(errorBody(g.api, status, "", message)) // A client that has left needs no answer.
}
