package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// maxStarts is how often one gateway starts a server that keeps ending.
	maxStarts = 5
	// maxTools is how many of a server's tools the agent is offered.
	maxTools = 500
	// closePatience is how long the end of a run waits for a server to take its leave.
	closePatience = time.Second
)

// upstream is the gateway's end of one server.
type upstream struct {
	Server
	config   Config
	lifetime context.Context
	starting atomic.Bool

	// lock is held while the server is started, and guards the fields below. It is a channel so that a wait for it can be cancelled.
	lock    chan struct{}
	current *session
	starts  int
	// failure is why the server could not be started. It is not tried again.
	failure error
}

// session is a server that has been started.
type session struct {
	*mcp.ClientSession
	Connection
	tools []*mcp.Tool
	// stop ends what Server.Open has started, and ended is closed once the session is over.
	stop  context.CancelFunc
	ended chan struct{}
}

func newUpstream(lifetime context.Context, server Server, config Config) *upstream {
	return &upstream{Server: server, config: config, lifetime: lifetime, lock: make(chan struct{}, 1)}
}

// lastSession returns the server's latest session, once its first start is over. It is nil if the server never started.
func (u *upstream) lastSession(ctx context.Context) *session {
	s, _ := u.withLock(ctx, func() bool { return u.starts == 0 })
	return s
}

// connect returns a live session. It starts the server again if that has ended.
func (u *upstream) connect(ctx context.Context) (*session, error) {
	return u.withLock(ctx, func() bool { return u.current == nil || u.current.hasEnded() })
}

// withLock starts the server if due says so, and returns its latest session.
func (u *upstream) withLock(ctx context.Context, due func() bool) (*session, error) {
	select {
	case u.lock <- struct{}{}:
		defer func() { <-u.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if u.failure != nil || !due() {
		return u.current, u.failure
	}

	u.starting.Store(true)
	defer u.starting.Store(false)
	started, err := u.start()
	if err == nil {
		u.current = started
		return started, nil
	}
	notice := run.Headline(u.config.Secrets.Text(fmt.Sprintf("The MCP server %s could not be started, so its tools are missing: %v", u.Name, err)), 800)
	u.failure = errors.New(notice)
	if u.lifetime.Err() == nil {
		u.config.Failed(notice)
	}
	return u.current, u.failure
}

func (u *upstream) start() (*session, error) {
	if u.starts++; u.starts > maxStarts {
		return nil, fmt.Errorf("it has ended %d times.%s", maxStarts, u.current.complaint())
	}
	ctx, stop := context.WithCancel(u.lifetime)
	s := &session{stop: stop, ended: make(chan struct{})}

	// The session lasts as long as ctx, so the limit on its start cannot be a deadline of that.
	timeout := cmp.Or(u.config.StartTimeout, time.Minute)
	timer := time.AfterFunc(timeout, stop)
	err := s.open(ctx, u.Server)
	if !timer.Stop() {
		err = fmt.Errorf("it did not answer within %s", run.Duration(timeout))
	} else if err != nil && s.Explain != nil {
		err = s.Explain(err)
	}
	if err != nil {
		complaint := s.complaint()
		stop()
		return nil, fmt.Errorf("%w.%s", err, complaint)
	}

	go func() {
		defer close(s.ended)
		defer stop()
		_ = s.Wait() // The call that it cuts off reports why.
	}()
	return s, nil
}

func (s *session) open(ctx context.Context, server Server) (err error) {
	if s.Connection, err = server.Open(ctx); err != nil {
		return err
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "dispatch", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	if s.ClientSession, err = client.Connect(ctx, s.Transport, nil); err != nil {
		return err
	}
	if offers := s.InitializeResult().Capabilities; offers == nil || offers.Tools == nil {
		return nil
	}
	for tool, err := range s.Tools(ctx, nil) {
		if err != nil {
			return fmt.Errorf("list its tools: %w", err)
		}
		if len(s.tools) == maxTools {
			return fmt.Errorf("it has more than %d tools", maxTools)
		}
		s.tools = append(s.tools, tool)
	}
	return nil
}

func (s *session) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// complaint returns a sentence with what the server has said of its failure, or "".
func (s *session) complaint() string {
	if s == nil || s.Complaint == nil {
		return ""
	}
	if said := strings.TrimSpace(s.Complaint()); said != "" {
		return " " + said
	}
	return ""
}

// onlyReads reports whether the server says that a tool changes nothing.
func (s *session) onlyReads(name string) bool {
	return slices.ContainsFunc(s.tools, func(tool *mcp.Tool) bool {
		return tool.Name == name && tool.Annotations != nil && tool.Annotations.ReadOnlyHint
	})
}

// close ends the session. The upstream's lifetime must have ended, so that no start holds the lock for long.
func (u *upstream) close() {
	u.lock <- struct{}{}
	defer func() { <-u.lock }()
	if u.current == nil {
		return
	}
	go u.current.Close()
	select {
	case <-u.current.ended:
	case <-time.After(closePatience):
	}
}
