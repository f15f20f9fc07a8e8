package spaces

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/worktree"
)

const (
	setupTimeout = 30 * time.Minute
	// setupOutputBytes is how much of the end of a failed command's output is quoted in its error.
	setupOutputBytes = 1000
	// setupAbandonAfter is how long a setup command outlives its server. Nobody would use its result, so that is short.
	setupAbandonAfter = 5 * time.Second
)

// runSetup runs a repo's setup command in the sandbox. The command can reach the hosts that the workspace allows, and write
// to its tree and that tree's package caches. It gets no model, no git access and no secrets.
func (m *Manager) runSetup(ctx context.Context, job worktree.Job) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()

	side, err := m.environments.OpenForSetup(ctx, job)
	if err != nil {
		return err
	}
	defer side.Close()
	shimDir := filepath.Join(side.Scratch, "shim")
	if err := m.startSetup(ctx, job, side, shimDir); err != nil {
		return err
	}

	tail := proc.Tail{Limit: setupOutputBytes}
	var output io.Writer = &tail
	if job.Output != nil {
		fmt.Fprintf(job.Output, "$ %s\n", job.Command)
		output = io.MultiWriter(&tail, job.Output)
	}
	exit, err := shim.Wait(ctx, shimDir, output)
	if err != nil {
		killErr := shim.KillAndWait(context.WithoutCancel(ctx), shimDir)
		return errors.Join(fmt.Errorf("the setup command was broken off (it may take %s): %w", setupTimeout, err), killErr)
	}
	if exit.Code != 0 {
		return fmt.Errorf("it exited with status %d: %s", exit.Code, run.Readable(exit.SetupError+tail.String()))
	}
	return nil
}

// startSetup starts a setup command under a shim, so that it counts towards the limits of all the host's runs together.
func (m *Manager) startSetup(ctx context.Context, job worktree.Job, side *runenv.Side, shimDir string) error {
	command, err := m.host.Sandbox.Wrap(side.Policy, []string{"bash", "-c", job.Command})
	if err != nil {
		return err
	}
	spec := shim.Spec{Command: command, GatewaySocket: side.GatewaySocket, Abandon: setupAbandonAfter, Unobserved: true}
	m.host.ApplyTotalLimits(&spec)
	return shim.Start(ctx, m.host.Shim, shimDir, spec)
}
