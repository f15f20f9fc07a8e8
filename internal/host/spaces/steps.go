package spaces

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/worktree"
)

const (
	// probeTimeout is how long a bisection's check may take on one step.
	probeTimeout = 30 * time.Minute
	// probeOutputBytes is how much of the end of a failed check's output is kept.
	probeOutputBytes = 2 << 10
)

// DiffSteps writes what some steps of a run changed. It reads the checkpoints from the database, so any host can do it that reaches the repos.
func (m *Manager) DiffSteps(ctx context.Context, r run.Run, userID string, steps run.StepRange, options worktree.DiffOptions, w io.Writer) error {
	all, err := history.Timeline(ctx, m.db.Reader, r.ID)
	if err != nil {
		return err
	}
	to, err := all.After(r.Log, steps.To)
	if err != nil {
		return err
	}
	from, err := all.After(r.Log, steps.From-1)
	if err != nil || from.Seq == to.Seq {
		return err
	}
	chain, err := m.db.CheckpointChain(ctx, r.ID, to.Seq)
	if err != nil {
		return err
	}
	space, err := m.db.Space(ctx, r.SpaceID)
	if err != nil {
		return err
	}
	trees, _ := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, space)
	return trees.DiffCheckpoints(ctx, chain, all.ChainLength(from), options, w)
}

// Probe runs a check on a run's files as they were after one step, with the repo's set-up and services, in a space that it then deletes.
// An empty check means the repos' own. scratchID names that space. A probe that was cut off leaves it to the next with that id.
func (m *Manager) Probe(ctx context.Context, r run.Run, step int, check, scratchID string) (probe run.Probe, err error) {
	if err := m.host.CheckSandbox(); err != nil {
		return probe, err
	}
	space, err := m.db.Space(ctx, r.SpaceID)
	if err != nil {
		return probe, err
	}
	space.Origin = &run.ForkOrigin{ForkPoint: run.ForkPoint{Run: r.ID, Step: step}}
	trees, _ := m.treesFor(ctx, forgeauth.Actor{UserID: r.ActingUserID}, space)
	if err := trees.Remove(scratchID); err != nil {
		return probe, err
	}
	defer func() { err = errors.Join(err, trees.Remove(scratchID)) }()
	folder, err := trees.Provision(ctx, scratchID, nil)
	if err != nil {
		return probe, err
	}

	resolved, err := m.environments.Resolve(ctx, r, folder, nil)
	if err != nil {
		return probe, err
	}
	if check = cmp.Or(check, resolved.Check()); check == "" {
		return probe, run.Invalidf("no check was given, and the run's .dispatch.yaml has none: give a command that fails on the broken files")
	}
	side, err := m.environments.OpenInFolder(ctx, r, folder, SandboxPolicy(folder, "check", false), resolved)
	if err != nil {
		return probe, err
	}
	defer side.Close()
	probe.Step = step
	output, err := side.Check(ctx, check, probeTimeout, probeOutputBytes)
	if failed, ok := errors.AsType[*runenv.CheckError](err); ok {
		probe.Output = strings.TrimSpace(output + "\n" + failed.Error())
		return probe, nil
	}
	probe.Passed = err == nil
	return probe, err
}
