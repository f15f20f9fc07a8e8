package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// settingsEnvironment returns the variables that the workspace sets for the adapter, and the values to mask in the agent's output.
func (h *Runner) settingsEnvironment(ctx context.Context, r run.Run, dir string) (env, secrets []string, err error) {
	workspace, err := h.DB.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return nil, nil, err
	}
	env, secrets, err = h.Keys.Environment(r.Adapter, workspace.Adapters[r.Adapter])
	// A part of the worktree's path, such as $HOME, is no secret, and the policy must see the paths of tool calls whole.
	return env, slices.DeleteFunc(secrets, func(secret string) bool { return strings.Contains(dir, secret) }), err
}
