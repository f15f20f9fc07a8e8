package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/mcpproxy"
	"github.com/dispatch/dispatch/internal/gateway/tape"
	"github.com/dispatch/dispatch/internal/store"
)

// This file keeps a replay inside its sandbox, and gives it its original's answers.

// openTape gives a gateway its tape and, for a replay, what it needs of the original.
func (rn *Runner) openTape(ctx context.Context, r run.Run, g *runGateway) (err error) {
	if g.tape, err = tape.Open(ctx, rn.db, r); err != nil {
		return fmt.Errorf("open the run's recording: %w", err)
	}
	if r.Terms.Playback == nil {
		return nil
	}
	if g.original, err = history.Take(ctx, rn.db.Reader, r.Terms.Playback.Of); err != nil {
		return fmt.Errorf("read the run that is replayed: %w", err)
	}
	g.tape.Ended = func(failure *run.Failure) {
		if err := runs.Interrupt(ctx, rn.db, r.ID, run.Ending{Failure: failure}); err != nil {
			slog.Warn("the end of a replay's recording could not be stored", "run", r.ID, "error", err)
		}
	}
	g.guard.Recorded = func(action run.Action) (granted, known bool) {
		asked := run.Denied(action, "")
		denied := slices.ContainsFunc(g.original.Denied, func(past run.DeniedAction) bool { return past.Tool == asked.Tool && past.Detail == asked.Detail })
		return !denied, g.tape.Playing()
	}
	return nil
}

// holdBack returns an error, and stores an event, if a run is a replay that must not reach what it asks for.
func (rn *Runner) holdBack(ctx context.Context, r run.Run, g *runGateway, what string) error {
	if !g.tape.Playing() {
		return nil
	}
	event := run.Debug(run.CodeHeldBack, "the replay was kept from %s", what)
	if err := rn.db.Write(ctx, func(tx *store.Tx) error { return tx.Append(ctx, r.ID, event) }); err != nil {
		return err
	}
	return errors.New("this is a replay, and nothing leaves it")
}

// confineReplay takes from a replay's environment what leads out of its sandbox. Its outside MCP servers are then those that
// its recording has answers of, whatever this installation would give it.
func (rn *Runner) confineReplay(ctx context.Context, r run.Run, env *environment.Environment) error {
	if r.Terms.Playback == nil {
		return nil
	}
	if !rn.host.Sandbox.OwnNetwork() {
		return run.Failf(run.SandboxInfrastructure, "A replay needs the sandbox of Linux, which shows it its files under their old paths and keeps it from the network.")
	}
	env.Forward = nil
	if !r.OnlyReplays() {
		return nil
	}
	recorded, err := tape.Open(ctx, rn.db, r)
	if err != nil {
		return err
	}
	env.MCP = slices.DeleteFunc(env.MCP, func(server environment.Server) bool { return !server.BesideAgent() })
	for _, name := range recorded.Keys(mcpproxy.ToolsKey) {
		server := environment.Server{Name: name}
		server.URL = "http://recording.invalid"
		if server.Validate(name) == nil {
			env.MCP = append(env.MCP, server)
		}
	}
	return nil
}
