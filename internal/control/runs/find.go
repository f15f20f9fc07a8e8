package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// FindWorkspace finds the workspace that a user named, or the default one.
func FindWorkspace(ctx context.Context, db store.Reader, name string) (team.Workspace, error) {
	workspace, err := db.Workspace(ctx, cmp.Or(name, store.DefaultWorkspace))
	return workspace, withRemedy(err, "leave it out to use the default one")
}

// FindSpace finds the space that a user named.
func FindSpace(ctx context.Context, db store.Reader, workspaceID, name string) (run.Space, error) {
	space, err := db.FindSpace(ctx, workspaceID, name)
	return space, withRemedy(err, "`dispatch space ls` lists them")
}

// FindRun finds the run whose id starts with prefix.
func FindRun(ctx context.Context, db store.Reader, prefix string) (run.Run, error) {
	r, err := db.FindRun(ctx, prefix)
	return r, withRemedy(err, "`dispatch ls` lists them")
}

// FindLatestRun finds the run that a space's name stands for: the last that did a task there.
// A run that only compacted the conversation counts if the space's work has been edited or synced since, which is recorded in it.
func FindLatestRun(ctx context.Context, db store.Reader, space run.Space) (run.Run, error) {
	r, found, err := db.LastRun(ctx, space.ID, func(r run.Run) bool { return !r.Compaction || len(r.Edits) > 0 })
	if err != nil {
		return r, err
	}
	if !found {
		return r, run.Invalidf("the space %s has had no run: start one with `dispatch run --space %[1]s`", space.Name)
	}
	return r, nil
}

// findVisibleRun finds a run and its space. One in another workspace, or in a space that is hidden from the user, is not found.
func findVisibleRun(ctx context.Context, db store.Reader, workspaceID, userID, prefix string) (run.Run, run.Space, error) {
	r, err := db.FindRun(ctx, prefix)
	if err != nil {
		return run.Run{}, run.Space{}, err
	}
	space, err := db.Space(ctx, r.SpaceID)
	if err != nil {
		return run.Run{}, run.Space{}, err
	}
	if r.WorkspaceID != workspaceID || !space.VisibleTo(userID) {
		return run.Run{}, run.Space{}, fmt.Errorf("run %q: %w", prefix, store.ErrNotFound)
	}
	return r, space, nil
}

// FindAgent finds the agent that a user named, with or without an @. For an unknown or retired agent, the error
// lists the agents that there are.
func FindAgent(ctx context.Context, db store.Reader, workspaceID, name string) (team.Agent, error) {
	agent, err := db.Agent(ctx, workspaceID, strings.TrimPrefix(name, "@"))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return agent, err
	}
	if err == nil && !agent.Retired {
		return agent, nil
	}

	agents, err := roster.Agents(ctx, db, workspaceID)
	if err != nil {
		return agent, err
	}
	var names []string
	for _, known := range agents {
		names = append(names, known.Name)
	}
	return agent, run.Invalidf("unknown agent %q: this workspace has %s", name, strings.Join(names, ", "))
}

// withRemedy adds advice to a not-found error, and returns any other as it is.
func withRemedy(err error, remedy string) error {
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}
