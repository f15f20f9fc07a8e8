package engine

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/dispatch/dispatch/internal/platform/retry"
)

const (
	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = 5 * time.Second
)

// supervisor keeps the bundled server running until it is closed.
type supervisor struct {
	cfg       Config
	log       *logFile
	current   atomic.Pointer[process]
	restarted chan struct{}
	stop      context.CancelFunc
	stopped   chan struct{}
}

// supervise starts the bundled server, and restarts it from then on whenever it exits. ctx bounds only the first start.
func supervise(ctx context.Context, cfg Config) (*supervisor, error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("create Temporal's data folder: %w", err)
	}
	s := &supervisor{
		cfg:       cfg,
		log:       newLogFile(filepath.Join(cfg.Dir, "temporal.log"), maxLogMiB),
		restarted: make(chan struct{}, 1),
		stopped:   make(chan struct{}),
	}
	first, err := s.firstLaunch(ctx)
	if err != nil {
		s.log.close()
		return nil, fmt.Errorf("start the bundled Temporal server: %w", err)
	}
	s.current.Store(first)
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.watch(ctx)
	return s, nil
}

// firstLaunch tries more than once, because Temporal gives up a start that a stalled machine has held up for 15 s.
func (s *supervisor) firstLaunch(ctx context.Context) (*process, error) {
	policy := retry.Policy{Delay: time.Millisecond, MaxTries: 3, MaxElapsed: startTimeout}
	return retry.Value(ctx, policy, func() (*process, error) { return launch(ctx, s.cfg, s.log) })
}

// watch restarts the server each time that it exits, and kills it when ctx ends.
func (s *supervisor) watch(ctx context.Context) {
	defer close(s.stopped)
	for {
		old := s.latest()
		select {
		case <-ctx.Done():
			old.kill()
			return
		case <-old.exited:
		}
		s.cfg.Log.Warn("the bundled Temporal server stopped; restarting it", "cause", old.cmd.ProcessState.String(), "log", s.log.path)
		next := s.relaunch(ctx)
		if next == nil {
			return
		}
		s.current.Store(next)
		close(old.replaced)
		s.cfg.Log.Info("the bundled Temporal server is back", "pid", next.cmd.Process.Pid, "address", next.Address)
		select {
		case s.restarted <- struct{}{}:
		default:
		}
	}
}

// relaunch tries until it succeeds, and returns nil only when the context ends.
func (s *supervisor) relaunch(ctx context.Context) *process {
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(firstRetryDelay):
	}
	policy := retry.Policy{
		Delay:    2 * firstRetryDelay,
		MaxDelay: maxRetryDelay,
		OnRetry: func(err error, _ int, _ time.Duration) {
			s.cfg.Log.Error("the bundled Temporal server did not start", "error", err)
		},
	}
	p, err := retry.Value(ctx, policy, func() (*process, error) { return launch(ctx, s.cfg, s.log) })
	if err != nil {
		return nil
	}
	return p
}

// latest returns the last process that served, which may have ended since.
func (s *supervisor) latest() *process { return s.current.Load() }

// serving returns the live process. During a restart it waits for the next one.
func (s *supervisor) serving(ctx context.Context) (*process, error) {
	for {
		p := s.latest()
		if p.alive() {
			return p, nil
		}
		select {
		case <-p.replaced:
		case <-s.stopped:
			return nil, net.ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// clientOptions returns the options of a client that waits out a restart of the server, and follows it to another port.
// The client connects only while the server is alive, so the key is never sent to a program that took its port meanwhile.
func (s *supervisor) clientOptions() client.Options {
	return client.Options{
		HostPort: s.latest().Address,
		Credentials: client.NewAPIKeyDynamicCredentials(func(context.Context) (string, error) {
			return s.latest().Key, nil
		}),
		ConnectionOptions: client.ConnectionOptions{
			TLSDisabled: true,
			// On loopback, gzip only costs time at both ends.
			GrpcCompression: &client.GrpcCompressionNone{},
			DialOptions:     []grpc.DialOption{grpc.WithContextDialer(s.dial), grpc.WithDefaultCallOptions(grpc.WaitForReady(true))},
		},
	}
}

// dial connects to the live process, whatever address gRPC asks for.
func (s *supervisor) dial(ctx context.Context, _ string) (net.Conn, error) {
	for {
		p, err := s.serving(ctx)
		if err != nil {
			return nil, err
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Address)
		if err == nil {
			return conn, nil
		}
		// A dying server's port closes a moment before its exit is seen, so this waits for that, and tries the next one.
		select {
		case <-p.exited:
		case <-time.After(time.Second):
			return nil, err
		}
	}
}

func (s *supervisor) close() {
	s.stop()
	<-s.stopped
	s.log.close()
}
