// Package roster keeps the stored workspaces and their agents: it applies and exports team files, and says who is doing what.
package roster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/store"
)

// Apply brings the workspaces that a team file names in line with it, in one transaction, and returns the changes.
// With dryRun it only returns them.
func Apply(ctx context.Context, db *store.Store, wanted teamfile.Team, dryRun bool) (changes []teamfile.Change, err error) {
	if err := wanted.Validate(); err != nil {
		return nil, err
	}
	changes = []teamfile.Change{}
	err = db.Write(ctx, func(tx *store.Tx) error {
		for _, w := range wanted {
			var current teamfile.State
			workspace, err := tx.LockWorkspace(ctx, w.Name)
			if err == nil {
				current, err = stateOf(ctx, tx.Reader, workspace)
			}
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			next, planned := teamfile.Plan(current, w, uuid.NewString)
			changes = append(changes, planned...)
			if dryRun || len(planned) == 0 {
				continue
			}
			if err := putState(ctx, tx, next); err != nil {
				return err
			}
		}
		return nil
	})
	return changes, err
}

// Export returns every workspace as a team file would say it.
func Export(ctx context.Context, db store.Reader) (teamfile.Team, error) {
	workspaces, err := db.Workspaces(ctx)
	if err != nil {
		return nil, err
	}
	var all teamfile.Team
	for _, workspace := range workspaces {
		state, err := stateOf(ctx, db, workspace)
		if err != nil {
			return nil, err
		}
		all = append(all, teamfile.FromState(state))
	}
	return all, nil
}

func stateOf(ctx context.Context, db store.Reader, workspace team.Workspace) (teamfile.State, error) {
	agents, err := db.Agents(ctx, workspace.ID)
	if err != nil {
		return teamfile.State{}, err
	}
	state := teamfile.State{Workspace: workspace, Agents: agents, Rules: map[string][]policy.Rule{}}
	owners := []string{workspace.ID}
	for _, agent := range state.Agents {
		owners = append(owners, agent.ID)
	}
	for _, owner := range owners {
		state.Rules[owner], err = db.Rules(ctx, owner, "", "")
		if err != nil {
			return state, err
		}
	}
	return state, nil
}

func putState(ctx context.Context, tx *store.Tx, state teamfile.State) error {
	if err := tx.PutWorkspace(ctx, state.Workspace); err != nil {
		return err
	}
	for _, agent := range state.Agents {
		if err := tx.PutAgent(ctx, agent); err != nil {
			return err
		}
	}
	for owner, rules := range state.Rules {
		if err := tx.ReplaceRules(ctx, owner, rules); err != nil {
			return err
		}
	}
	return nil
}

// Agents lists a workspace's agents that are not retired.
func Agents(ctx context.Context, db store.Reader, workspaceID string) ([]team.Agent, error) {
	agents, err := db.Agents(ctx, workspaceID)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(agents, func(a team.Agent) bool { return a.Retired }), nil
}

// Presence says what each agent of a workspace is doing, going by its runs.
func Presence(ctx context.Context, db store.Reader, workspace team.Workspace) ([]team.Presence, error) {
	agents, err := Agents(ctx, db, workspace.ID)
	if err != nil {
		return nil, err
	}
	open, err := db.OpenRuns(ctx)
	if err != nil {
		return nil, err
	}
	var all []team.Presence
	for _, agent := range agents {
		recent, err := db.Runs(ctx, store.RunFilter{AgentID: agent.ID, Limit: 1})
		if err != nil {
			return nil, err
		}
		presence := team.PresenceOf(agent, slices.Concat(open, recent), time.Now())
		presence.Default = agent.ID == workspace.DefaultAgentID
		presence.Standing, err = db.Standing(ctx, workspace, agent, time.Now())
		if err != nil {
			return nil, err
		}
		all = append(all, presence)
	}
	return all, nil
}
