// Package engine connects dispatchd to Temporal. That is either an outside cluster, or the
// bundled server, which this package starts as a child process and restarts when it dies.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// Config chooses the Temporal to use: the cluster at Address if that is set, else the bundled server.
type Config struct {
	// Program is the path of dispatch-temporal.
	Program string
	// Dir holds the bundled server's database, key, last port and log.
	Dir string

	// Address is the HOST:PORT of an outside cluster.
	Address string
	// Namespace is the outside cluster's namespace, "default" if empty.
	Namespace string
	// APIKey turns TLS on, unless Address is on loopback.
	APIKey string
	// TLS asks for TLS even where nothing else implies it.
	TLS bool
	// TLSCert, TLSKey and TLSCA are paths of PEM files. Each turns TLS on.
	TLSCert, TLSKey, TLSCA string

	// Identity names this client in workflow histories.
	Identity string
	// SearchAttributes are the keyword attributes that workflows will set.
	SearchAttributes []string
	// Log also receives what the SDK and its workers log.
	Log *slog.Logger
	// Metrics, if set, receives the SDK's metrics.
	Metrics client.MetricsHandler
	// Propagators carry the headers of workflows to their activities.
	Propagators []workflow.ContextPropagator
}

const defaultNamespace = "default"

// Engine is a connection to Temporal that stays usable across Temporal's restarts.
type Engine struct {
	cfg     Config
	client  client.Client
	bundled *supervisor // nil for an outside cluster
}

// Open connects to Temporal, and starts the bundled server first if no outside cluster is named.
// It returns once workflows that carry the search attributes can be started. ctx bounds only the opening.
func Open(ctx context.Context, cfg Config) (*Engine, error) {
	if cfg.Log == nil {
		cfg.Log = slog.Default()
	}
	if cfg.Address == "" || cfg.Namespace == "" {
		cfg.Namespace = defaultNamespace
	}
	e := &Engine{cfg: cfg}
	if err := e.connect(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) connect(ctx context.Context) error {
	options, err := e.reachServer(ctx)
	if err != nil {
		return err
	}
	options.Namespace = e.cfg.Namespace
	options.Identity = e.cfg.Identity
	options.Logger = sdkLog{e.cfg.Log}
	options.MetricsHandler = e.cfg.Metrics
	options.ContextPropagators = e.cfg.Propagators
	// By default gRPC waits up to two minutes between attempts to connect, which would prolong every outage.
	reconnectSoon := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 800 * time.Millisecond},
		MinConnectTimeout: 20 * time.Second,
	})
	options.ConnectionOptions.DialOptions = append(options.ConnectionOptions.DialOptions,
		reconnectSoon, grpc.WithChainUnaryInterceptor(pollsWaitForConnection))

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	e.client, err = client.DialContext(ctx, options)
	if err != nil {
		return fmt.Errorf("connect to Temporal at %s (check the address, the API key and the TLS settings): %w", options.HostPort, err)
	}
	return e.prepareNamespace(ctx)
}

// reachServer returns the address and credentials of the outside cluster, or else starts the bundled server and returns its own.
func (e *Engine) reachServer(ctx context.Context) (client.Options, error) {
	if e.cfg.Address != "" {
		return e.cfg.outsideOptions()
	}
	bundled, err := supervise(ctx, e.cfg)
	if err != nil {
		return client.Options{}, err
	}
	e.bundled = bundled
	return bundled.clientOptions(), nil
}

// pollsWaitForConnection makes a worker's polls wait until Temporal can be reached. If they failed instead,
// the worker would back off, and leave work lying for up to ten seconds after an outage.
func pollsWaitForConnection(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if strings.Contains(method, "/Poll") {
		options = append(options, grpc.WaitForReady(true))
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// Client returns the SDK client, which stays valid until Close.
func (e *Engine) Client() client.Client { return e.client }

// Namespace returns the namespace that the client works in.
func (e *Engine) Namespace() string { return e.cfg.Namespace }

// Exports returns the KEY=VALUE pairs, unquoted, that point the temporal CLI at this Temporal.
// They include the API key.
func (e *Engine) Exports() []string {
	if e.bundled == nil {
		return e.cfg.exports()
	}
	server := e.bundled.latest()
	return Config{Address: server.Address, Namespace: e.cfg.Namespace, APIKey: server.Key}.exports()
}

// Health returns nil if Temporal is serving now.
func (e *Engine) Health(ctx context.Context) error {
	if e.bundled != nil && !e.bundled.latest().alive() {
		return fmt.Errorf("the bundled Temporal server stopped and is being restarted: see %s", e.bundled.log.path)
	}
	// The call names the namespace, because Temporal Cloud refuses gRPC's own health check to a client with an API key.
	request := &workflowservice.DescribeNamespaceRequest{Namespace: e.cfg.Namespace}
	if _, err := e.client.WorkflowService().DescribeNamespace(ctx, request); err != nil {
		return fmt.Errorf("no answer from Temporal: %w", err)
	}
	return nil
}

// PID returns the bundled server's process id. It is 0 while that is down, and for an outside cluster.
func (e *Engine) PID() int {
	if e.bundled == nil {
		return 0
	}
	server := e.bundled.latest()
	if !server.alive() {
		return 0
	}
	return server.cmd.Process.Pid
}

// ReleaseMemory tells the bundled server, if there is one, that it is idle and should give memory back to the system.
func (e *Engine) ReleaseMemory() error {
	if e.PID() == 0 {
		return nil
	}
	if _, err := fmt.Fprintln(e.bundled.latest().stdin, "idle"); err != nil {
		return fmt.Errorf("tell the bundled Temporal server: %w", err)
	}
	return nil
}

// Restarted receives a value after the bundled server has come back. It is meant for one receiver, and several
// restarts before that looks are reported as one. It never receives anything for an outside cluster.
func (e *Engine) Restarted() <-chan struct{} {
	if e.bundled == nil {
		return nil
	}
	return e.bundled.restarted
}

// Close ends the client, and the bundled server if there is one. Stop the workers first.
func (e *Engine) Close() error {
	if e.client != nil {
		e.client.Close()
	}
	if e.bundled != nil {
		e.bundled.close()
	}
	return nil
}
