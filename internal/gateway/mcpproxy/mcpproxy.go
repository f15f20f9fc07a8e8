// Package mcpproxy serves a run's other MCP servers to its agent, each under /mcp/NAME of the gateway.
//
// So every adapter gets them in the same way, whether they are local or remote, and no agent holds their credentials.
// Each call is put to the policy, and each answer has the run's secrets masked.
package mcpproxy

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/keepalive"
	"github.com/dispatch/dispatch/internal/gateway/tape"
)

// Prefix starts the path of each server.
const Prefix = "/mcp/"

// Server is one MCP server.
type Server struct {
	Name string
	// Outside is set if the server can act outside the agent's sandbox.
	Outside bool
	// Open starts the server, or prepares the way to it. What it starts must end with ctx.
	Open func(ctx context.Context) (Connection, error)
}

// Connection is the way to a server that has been started.
type Connection struct {
	Transport mcp.Transport
	// Complaint, if it is set, returns what the server has said of its own failure.
	Complaint func() string
	// Explain, if it is set, replaces the error of a handshake by its cause.
	Explain func(error) error
}

// Guard decides whether a call may happen.
type Guard interface {
	Permit(context.Context, approval.Request) error
	Done(context.Context, approval.Request)
}

// Config describes one run's servers.
type Config struct {
	Servers []Server
	Guard   Guard
	Secrets mask.Masker
	// Tape, if not nil, records the answers of the servers that are Outside, or plays them back. Those are then not started.
	Tape *tape.Tape
	// Failed is told, in a sentence, of a server that could not be started. Called gets an event for each call.
	Failed func(notice string)
	Called func(run.Event)
	// StartTimeout is how long a server may take to start and list its tools. Zero means a minute.
	StartTimeout time.Duration
}

// Proxy is an http.Handler for the paths below Prefix.
type Proxy struct {
	config    Config
	upstreams []*upstream
	handler   http.Handler
	cancel    context.CancelFunc
	startAll  func()
}

// New returns a proxy. It starts the servers at the agent's first request, when the sandbox's services are up. The caller must close it.
func New(config Config) *Proxy {
	lifetime, cancel := context.WithCancel(context.Background())
	p := &Proxy{config: config, cancel: cancel}
	for _, server := range config.Servers {
		p.upstreams = append(p.upstreams, newUpstream(lifetime, server, config))
	}
	p.startAll = sync.OnceFunc(func() {
		for _, u := range p.upstreams {
			if p.tapeOf(u).Playing() {
				continue
			}
			go u.connect(lifetime) //nolint:errcheck // It reports a failure itself, and the request that needs the server meets it too.
		}
	})
	p.handler = keepalive.Handler(mcp.NewStreamableHTTPHandler(p.serverFor, &mcp.StreamableHTTPOptions{Stateless: true}))
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.startAll()
	p.handler.ServeHTTP(w, r)
}

// Close ends the local servers, and the sessions with the remote ones.
func (p *Proxy) Close() {
	p.cancel()
	for _, u := range p.upstreams {
		u.close()
	}
}

// WaitingFor names a server that is still starting, for the run's log. It returns "" if none is.
func (p *Proxy) WaitingFor() string {
	for _, u := range p.upstreams {
		if u.starting.Load() {
			return "the MCP server " + u.Name + " to start"
		}
	}
	return ""
}

// serverFor returns the server that answers a request. For one that could not be started it returns one with no tools,
// since some agents would not start otherwise.
func (p *Proxy) serverFor(r *http.Request) *mcp.Server {
	name := strings.TrimPrefix(r.URL.Path, Prefix)
	i := slices.IndexFunc(p.upstreams, func(u *upstream) bool { return u.Name == name })
	if i < 0 {
		return nil
	}
	u := p.upstreams[i]

	options := &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}}
	if p.tapeOf(u).Playing() {
		options.Capabilities.Resources = &mcp.ResourceCapabilities{}
	} else if s := u.lastSession(r.Context()); s != nil {
		hello := s.InitializeResult()
		options.Instructions = p.config.Secrets.Text(hello.Instructions)
		if hello.Capabilities != nil && hello.Capabilities.Resources != nil {
			options.Capabilities.Resources = &mcp.ResourceCapabilities{}
		}
	}
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, options)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if result, handled, err := p.forward(ctx, u, request); handled {
				return result, err
			}
			return next(ctx, method, request)
		}
	})
	return server
}

// ToolsKey starts the key under which a recording has the list of a server's tools. The server's name follows.
const ToolsKey = "mcp tools "

// tapeOf returns the tape for a server's answers. One in the agent's sandbox has none: a replay runs it again.
func (p *Proxy) tapeOf(u *upstream) *tape.Tape {
	if !u.Outside {
		return nil
	}
	return p.config.Tape
}
