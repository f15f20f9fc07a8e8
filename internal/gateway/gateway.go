// Package gateway is a sandbox's only way out: one HTTP server for each run, on
// a unix socket. It swaps the run's token for the provider's key, meters every
// model call, and serves the run's tools, git upstreams and proxy.
package gateway

import (
	"cmp"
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

	"github.com/dispatch/dispatch/internal/core/price"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
)

const (
	// maxBodyBytes bounds a request, a reply that is not streamed, and one event of a stream.
	maxBodyBytes = 64 << 20
	// maxInFlight bounds the model requests of one run that are open at once.
	maxInFlight = 64
)

// Config is one run's gateway.
type Config struct {
	// Socket is the path to listen at, and Token what the agent must present as its key.
	Socket, Token string
	Upstream      Upstream
	Prices        *price.Table
	Ledger        Ledger
	// Tools is mounted at /mcp, behind the token, when not nil.
	Tools http.Handler
	// Git is mounted at /git/, behind the token. Proxy takes proxy requests, and checks the token itself. Either may be nil.
	Git, Proxy http.Handler
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// Gateway serves one run until it is closed.
type Gateway struct {
	config   Config
	provider *provider
	server   *http.Server
	cancel   context.CancelFunc
	served   chan struct{}
	// slots holds an element for each model request in flight.
	slots chan struct{}
	close func() error
}

// Open starts to serve at the socket. A bad base URL or key is a *run.InvalidError.
func Open(config Config) (*Gateway, error) {
	if config.Token == "" || config.Prices == nil || config.Ledger == nil {
		return nil, errors.New("a gateway needs a token, prices and a ledger")
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	provider, err := newProvider(config.Upstream)
	if err != nil {
		return nil, err
	}
	listener, err := unixsock.Listen(config.Socket)
	if err != nil {
		return nil, fmt.Errorf("open the gateway's socket %s: %w", config.Socket, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gateway{
		config: config, provider: provider, cancel: cancel,
		served: make(chan struct{}), slots: make(chan struct{}, maxInFlight),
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

// Close cuts what is in flight, and returns once every call has been recorded.
func (g *Gateway) Close() error { return g.close() }

func (g *Gateway) shutDown() error {
	err := g.server.Close()
	g.cancel()
	<-g.served
	// Holding every slot means that no request is left, and that none can start.
	for range maxInFlight {
		g.slots <- struct{}{}
	}
	g.provider.transport.CloseIdleConnections()
	return err
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	if egress.Handles(r) && g.config.Proxy != nil {
		g.config.Proxy.ServeHTTP(w, r)
		return
	}
	if !g.admits(r) {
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
	g.serveModel(w, r)
}

func (g *Gateway) admits(r *http.Request) bool {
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

// refuse answers with an error of the gateway's own, which trying again cannot mend.
func (g *Gateway) refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(shouldRetry, "false")
	w.WriteHeader(status)
	_, _ = w.Write(errorBody(g.provider.Provider, status, "", message)) // A client that has left needs no answer.
}
