package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	checkTimeout = 30 * time.Minute
	// goalCheckTimeout is shorter than the time for which a goal's agent may be silent, since that agent waits for its check in a tool call.
	goalCheckTimeout = 10 * time.Minute
	// checkOutputBytes is how much of the end of a check's output is kept, and checkOutputLines how much of that an agent is shown.
	checkOutputBytes = 8 << 10
	checkOutputLines = 200
)

// checkOccasion is why a run's check is looked at.
type checkOccasion int

const (
	// agentIsDone means that a live agent has stopped, or has declared its goal complete.
	agentIsDone checkOccasion = iota
	// runIsClosing means that the agent is gone. A result that covers the work as it now is stands.
	runIsClosing
)

// verify saves a run's work, runs its check on that, and records the result. It returns the result if that is news to the agent.
func (rn *Runner) verify(ctx context.Context, runID string, occasion checkOccasion) (*run.CheckResult, error) {
	r, err := rn.db.Run(ctx, runID)
	if err != nil {
		return nil, fmt.Errorf("read the run to check: %w", err)
	}
	command := r.CheckCommand()
	if command == "" {
		return nil, nil
	}
	result := &run.CheckResult{Command: command}
	work, err := rn.spaces.Snapshot(ctx, r)
	if err != nil {
		return result, rn.recordCheckNotRun(ctx, runID, result, err)
	}
	if occasion == runIsClosing && r.GoalID == "" && r.Check.Covers(command, work) {
		return nil, nil
	}
	if settled, err := rn.settleUnchangedWork(ctx, r, work); settled || err != nil {
		return nil, err
	}

	result.Commits = run.Heads(work)
	started := run.Debug(run.CodeCheck, "Running the check `%s`…", run.Headline(command, 200))
	if err := rn.db.Write(ctx, func(tx *store.Tx) error { return tx.Append(ctx, runID, started) }); err != nil {
		return nil, fmt.Errorf("announce the check: %w", err)
	}
	output, err := rn.runCheckUnlessStopped(ctx, r)
	if errors.Is(err, errCheckStopped) {
		return nil, err
	}
	failure, failed := errors.AsType[*runenv.CheckError](err)
	if err != nil && !failed {
		return result, rn.recordCheckNotRun(ctx, runID, result, err)
	}
	result.Output = strings.TrimSpace(output)
	result.Passed = !failed
	if failed {
		result.Reason = failure.Reason
	}
	after, err := rn.spaces.Snapshot(ctx, r)
	if err != nil {
		return result, rn.recordCheckNotRun(ctx, runID, result, err)
	}
	if !result.Covers(command, after) {
		// A steered agent, or a process that it left running, has changed files under the check. So the result is of no commit,
		// and the check is run again when the run closes. By then only a person can have done that, and the result is void.
		result.Commits = nil
		if occasion == runIsClosing {
			return result, rn.recordCheckNotRun(ctx, runID, result, errors.New("the files were changed while it ran"))
		}
	}
	return result, runs.RecordCheck(ctx, rn.db, runID, result)
}

// recordCheckNotRun records why a check could not be run on the saved work. It returns a cause that will pass as an error instead.
func (rn *Runner) recordCheckNotRun(ctx context.Context, runID string, result *run.CheckResult, cause error) error {
	if _, fromDatabase := errors.AsType[store.QueryError](cause); fromDatabase || ctx.Err() != nil {
		return cause
	}
	result.NotRun = true
	result.Passed = false
	result.Reason = run.Headline(cause.Error(), 500)
	return runs.RecordCheck(ctx, rn.db, runID, result)
}

// settleUnchangedWork spares a run that changed nothing the repos' own check, so that a question does not set the agent to mend the tests.
// Such a run keeps the result of the run before it. A check that was asked for, a goal and a retry are never spared.
func (rn *Runner) settleUnchangedWork(ctx context.Context, r run.Run, work []run.Work) (settled bool, err error) {
	if r.Terms.Check != "" || r.GoalID != "" || r.Attempt > 0 {
		return false, nil
	}
	if r.Check == nil && !slices.ContainsFunc(work, run.Work.Changed) {
		return true, nil
	}
	previous, found, err := rn.previousRun(ctx, r)
	if err != nil {
		return false, err
	}
	if !found || !previous.Check.Covers(r.RepoCheck, work) {
		return false, nil
	}
	return true, runs.RecordCheck(ctx, rn.db, r.ID, previous.Check)
}

// errCheckStopped means that a check was broken off, or not begun, because its run was stopped.
var errCheckStopped = errors.New("the run was stopped")

// runCheckUnlessStopped is runCheck, which it breaks off if the run is stopped.
func (rn *Runner) runCheckUnlessStopped(ctx context.Context, r run.Run) (output string, err error) {
	if r.StoppedBy != "" {
		return "", errCheckStopped
	}
	checking, cancel := context.WithCancelCause(ctx)
	isStopped := func() (bool, error) {
		current, err := rn.db.Run(checking, r.ID)
		return current.StoppedBy != "", err
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if rn.db.Await(checking, isStopped, store.ControlTopic(r.ChainID)) == nil {
			cancel(errCheckStopped)
		}
	})
	output, err = rn.runCheck(checking, r)
	cancel(nil)
	watcher.Wait()
	if err != nil && errors.Is(context.Cause(checking), errCheckStopped) {
		return "", errCheckStopped
	}
	return output, err
}

// runCheck runs a run's check in a sandbox like the agent's, with services of its own. The space must just have been saved.
// The check gets a stand-in for the worktrees, so it sees the work as saved, and cannot change it.
func (rn *Runner) runCheck(ctx context.Context, r run.Run) (output string, err error) {
	standIn, err := rn.trees.OpenStandIn(ctx, r.SpaceID)
	if err != nil {
		return "", err
	}
	defer standIn.Close()
	resolved, err := rn.environments.Resolve(ctx, r, standIn.Space, nil)
	if err != nil {
		return "", err
	}
	command := cmp.Or(r.Terms.Check, resolved.Check())
	if command == "" {
		return "", errors.New("the repo's file no longer has it")
	}
	policy := spaces.SandboxPolicy(standIn.Space, r.Occupant(), false)
	policy.Substitutes = standIn.Substitutes
	side, err := rn.environments.OpenInSpace(ctx, r, policy, resolved)
	if err != nil {
		return "", err
	}
	defer side.Close()
	timeout := checkTimeout
	if r.GoalID != "" {
		timeout = goalCheckTimeout
	}
	return side.Check(ctx, command, timeout, checkOutputBytes)
}

// checkForAgent returns what an agent that has stopped must be told of its check, or "" if it may finish.
func (rn *Runner) checkForAgent(ctx context.Context, runID string) (string, error) {
	result, err := rn.verify(ctx, runID, agentIsDone)
	if errors.Is(err, errCheckStopped) {
		return "", nil // The driver ends the agent, and the run closes as stopped.
	}
	if err != nil || result == nil || result.Passed || result.NotRun {
		return "", err
	}
	return result.Report(checkOutputLines), nil
}

// checkGoal returns an error, written for the agent to read, if the check of the goal that it has declared complete fails.
func (rn *Runner) checkGoal(ctx context.Context, runID string) error {
	result, err := rn.verify(ctx, runID, agentIsDone)
	if err != nil {
		return err
	}
	return goalObstacle(result)
}

func goalObstacle(result *run.CheckResult) error {
	if result == nil || result.Passed {
		return nil
	}
	return fmt.Errorf("the goal is not complete. %s", result.Report(checkOutputLines))
}

// checkAtClose makes sure that a run whose agent ended by itself has a result for the work as it was left, since files can
// change after the last check. If a goal's check no longer passes, the goal's completion is withdrawn.
func (rn *Runner) checkAtClose(ctx context.Context, runID string) error {
	r, err := rn.db.Run(ctx, runID)
	if err != nil {
		return fmt.Errorf("read the run to check: %w", err)
	}
	claimsSuccess := r.GoalResult != ""
	if r.GoalID == "" {
		claimsSuccess = r.Ending != nil && !r.Ending.Interrupted() && !r.Ending.Refused && r.GaveUp == ""
	}
	if !claimsSuccess || r.CheckCommand() == "" {
		return nil
	}
	result, err := rn.verify(ctx, runID, runIsClosing)
	if errors.Is(err, errCheckStopped) {
		return rn.recordStopDuringCheck(ctx, r)
	}
	if err != nil {
		return err
	}
	if obstacle := goalObstacle(result); obstacle != nil && r.GoalID != "" {
		return runs.RevokeGoalResult(ctx, rn.db, runID, obstacle)
	}
	return nil
}

// recordStopDuringCheck makes a closing run end as stopped, although its agent had finished: without its check it has not delivered.
func (rn *Runner) recordStopDuringCheck(ctx context.Context, r run.Run) error {
	if r.GoalID != "" {
		return runs.RevokeGoalResult(ctx, rn.db, r.ID, errors.New("the goal is not complete, since its check was stopped"))
	}
	stopped, err := rn.db.Run(ctx, r.ID)
	if err != nil {
		return fmt.Errorf("read who stopped the check: %w", err)
	}
	ending := *r.Ending
	ending.StoppedBy = stopped.StoppedBy
	_, err = runs.RecordAbandoned(ctx, rn.db, r.ID, ending)
	return err
}
