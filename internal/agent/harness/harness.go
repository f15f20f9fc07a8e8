// Package harness is Dispatch's own coding agent: the loop between a model and its tools.
// It speaks the adapter protocol on a pair of streams. Start reading at Serve, and then at agent.turn.
package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/tool"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// Harness runs one agent. The zero value is ready to use.
type Harness struct {
	// Backoff is the wait before the first retry of a request. It doubles with each retry. Zero means one second.
	Backoff time.Duration
}

// agent is the state of one process.
type agent struct {
	*driverConn
	launch  adapter.Launch
	backoff time.Duration
	model   modelapi.Provider
	// tools holds the tools by name, and specs their descriptions in the order in which the model sees them.
	tools   map[string]tool.Tool
	specs   []chat.Tool
	session *session
	// tokenCorrection is how far the provider's last count of tokens was above our estimate. It may be negative.
	tokenCorrection int
	// deltas holds the pieces of the current reply that the driver has yet to be sent.
	deltas adapter.Deltas
}

// Serve reads a Launch and then Commands from in, and writes Signals to out. It returns nil when ctx
// is done, or when in has closed and the agent has nothing left that it can do.
func (h Harness) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	commands := json.NewDecoder(in)
	a := &agent{backoff: cmp.Or(h.Backoff, time.Second)}
	if err := commands.Decode(&a.launch); err != nil {
		return fmt.Errorf("the first line of input must be a launch, as dispatchd sends it: %w", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	a.driverConn = newDriverConn(commands, out, cancel)

	err := a.serve(ctx)
	if ctx.Err() != nil {
		// A broken connection cancels the context too. Any other cancellation is an orderly stop.
		err = context.Cause(ctx)
		if !errors.Is(err, errConn) {
			return nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// serve runs one turn after another, until the input closes or something fails.
func (a *agent) serve(ctx context.Context) error {
	if err := a.start(ctx); err != nil {
		if ctx.Err() == nil {
			a.idle(adapter.Idle{Failure: failureOf(err)})
		}
		// The driver decides when the process ends, so wait for it to close the input.
		return a.await(ctx, func() bool { return false })
	}
	defer a.session.close()
	a.send(adapter.Signal{Ready: &adapter.Ready{Session: a.session.id}})
	for {
		if err := a.awaitMessage(ctx); err != nil {
			return err
		}
		outcome, err := a.turn(ctx)
		if errors.Is(err, errTranscript) {
			a.idle(adapter.Idle{Failure: run.Failf(run.SandboxInfrastructure, "%v", err)})
		}
		if err != nil {
			return err
		}
		a.idle(outcome)
	}
}

// start sets up the model, the tools and the session.
func (a *agent) start(ctx context.Context) (err error) {
	a.model, err = modelapi.New(modelapi.Config{
		Model:    a.launch.Model,
		Traits:   a.launch.Limits(),
		Gateway:  a.launch.Gateway,
		Token:    a.launch.Token,
		CacheKey: a.launch.RunID,
		// No connection is reused, because the server may have restarted since the last request.
		Transport: flushingTransport{next: &http.Transport{DisableKeepAlives: true}, flush: a.flushDeltas},
	})
	if err != nil {
		return run.Failf(run.Unknown, "%v", err)
	}
	tools, err := tool.Local(a.launch)
	if err != nil {
		return err
	}
	served, err := tool.Served(ctx, a.launch, a.backoff)
	if err != nil {
		return run.Failf(run.TransientUpstream, "list the server's tools: %v", err)
	}
	a.tools = map[string]tool.Tool{}
	for _, t := range append(tools, served...) {
		a.tools[t.Name] = t
		a.specs = append(a.specs, t.Tool)
	}
	if a.launch.Resume == "" {
		a.session, err = newSession(a.launch.Home)
	} else {
		a.session, err = resumeSession(a.launch.Home, a.launch.Resume)
	}
	return err
}

// idle reports the end of a turn, after an error event if the turn failed.
func (a *agent) idle(outcome adapter.Idle) {
	if failure := outcome.Failure; failure != nil {
		a.event(run.Event{Type: run.EventError, Code: failure.Code, Text: failure.Message})
	}
	a.send(adapter.Signal{Idle: &outcome})
}

// failureOf returns the *run.Failure in err. Any other error is put down to the sandbox.
func failureOf(err error) *run.Failure {
	if failure, ok := errors.AsType[*run.Failure](err); ok {
		return failure
	}
	return run.Failf(run.SandboxInfrastructure, "%v", err)
}
