// Package harness is Dispatch's own coding agent: the loop between a model and
// its tools. It speaks the adapter protocol on a pair of streams.
package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/agent/harness/provider"
	"github.com/dispatch/dispatch/internal/agent/harness/tool"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Harness runs one agent. The zero value is ready to use.
type Harness struct {
	// Backoff is the wait before a first retry, which doubles each time. Zero means a second.
	Backoff time.Duration
}

// agent is the state of one process.
type agent struct {
	*link
	launch  adapter.Launch
	backoff time.Duration
	model   provider.Provider
	tools   map[string]tool.Tool
	specs   []chat.Tool
	session *session
	// drift is how many tokens more than our estimate the provider last counted.
	drift int
}

// Serve reads a Launch and then Commands from in, and writes Signals to out.
// It returns nil once in has closed, or ctx is done, and it can do no more.
func (h Harness) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	commands := json.NewDecoder(in)
	a := &agent{backoff: cmp.Or(h.Backoff, time.Second)}
	if err := commands.Decode(&a.launch); err != nil {
		return fmt.Errorf("the first line of input must be a launch, as dispatchd sends it: %w", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	a.link = newLink(commands, out, cancel)

	err := a.serve(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if errors.Is(err, io.EOF) || ctx.Err() != nil && !errors.Is(err, errLink) {
		return nil
	}
	return err
}

func (a *agent) serve(ctx context.Context) error {
	if err := a.start(ctx); err != nil {
		if ctx.Err() == nil {
			a.idle(adapter.Idle{Failure: failureOf(err)})
		}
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

func (a *agent) start(ctx context.Context) (err error) {
	if a.model, err = provider.New(a.launch); err != nil {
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
		a.tools[t.Name], a.specs = t, append(a.specs, t.Tool)
	}
	if a.launch.Resume == "" {
		a.session, err = newSession(a.launch.Home)
	} else {
		a.session, err = resumeSession(a.launch.Home, a.launch.Resume)
	}
	return err
}

func (a *agent) idle(outcome adapter.Idle) {
	if f := outcome.Failure; f != nil {
		a.event(run.Event{Type: run.EventError, Code: f.Code, Text: f.Message})
	}
	a.send(adapter.Signal{Idle: &outcome})
}

// failureOf blames the sandbox for an error that carries no classification.
func failureOf(err error) *run.Failure {
	if failure, ok := errors.AsType[*run.Failure](err); ok {
		return failure
	}
	return run.Failf(run.SandboxInfrastructure, "%v", err)
}
