package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// This file has the changes that a host makes to a run as it works on it, in the order in which they usually come.
// Those that take a transaction are one part of a larger write. All but the saves leave a closed run as it is.

// RecordProvisioned records that the worktrees of a run's space are ready on a host.
func RecordProvisioned(ctx context.Context, tx *store.Tx, runID string, provisioning run.Provisioning) error {
	_, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.Provision(provisioning) })
	if err != nil {
		return fmt.Errorf("record that run %s is provisioned: %w", run.ShortID(runID), err)
	}
	return nil
}

// RecordStarted records that a run's agent has started.
func RecordStarted(ctx context.Context, tx *store.Tx, runID string, pid int, at time.Time) error {
	started, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.Start(pid, at) })
	if err != nil {
		return fmt.Errorf("record that run %s has started: %w", run.ShortID(runID), err)
	}
	tx.AfterCommit(func() { metrics.Launched(started.Log) })
	return nil
}

// AgentState is what the driver knows of a live agent.
type AgentState struct {
	Liveness   run.Liveness
	WaitingFor string
	// Held is set if the agent has come to rest after a pause.
	Held bool
	// Denied has all the tool calls that the driver has denied so far.
	Denied []run.DeniedAction
}

// RecordAgentState brings a run's log up to date with its live agent.
func RecordAgentState(ctx context.Context, db *store.Store, runID string, state AgentState) error {
	_, err := db.UpdateRun(ctx, runID, func(r *run.Run) {
		r.Liveness = state.Liveness
		r.WaitingFor = state.WaitingFor
		r.DeniedActions = slices.Concat(state.Denied, r.Refusals)
		// The run may have been resumed since the driver last read it.
		r.Paused = state.Held && r.PausedBy != ""
	})
	if err != nil {
		return fmt.Errorf("record the state of run %s: %w", run.ShortID(runID), err)
	}
	return nil
}

// maxRefusedHosts bounds how many refused network hosts one run reports.
const maxRefusedHosts = 100

// RecordRefusedHost stores the event that reports a refused network host, unless the run has reported that host before.
func RecordRefusedHost(ctx context.Context, db *store.Store, runID, host string, event run.Event) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, runID)
		if err != nil {
			return err
		}
		if r.Closed() || len(r.RefusedHosts) >= maxRefusedHosts || slices.Contains(r.RefusedHosts, host) {
			return nil
		}
		r.RefusedHosts = append(r.RefusedHosts, host)
		if err := tx.PutRun(ctx, r); err != nil {
			return err
		}
		return tx.Append(ctx, runID, event)
	})
}

// RecordDeliverables lets change edit what a run's agent has handed over. It refuses a closed run.
// An error from change is returned as it is, and nothing is stored.
func RecordDeliverables(ctx context.Context, db *store.Store, runID string, change func(*run.Deliverables) error) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, runID)
		if err != nil {
			return err
		}
		if r.Closed() {
			return errors.New("the run has ended")
		}
		if err := change(&r.Deliverables); err != nil {
			return err
		}
		return tx.PutRun(ctx, r)
	})
}

// WarnOfDiskLimit has the driver pass a warning on to a run's agent.
func WarnOfDiskLimit(ctx context.Context, db *store.Store, runID, warning string) error {
	return updateAndWakeDriver(ctx, db, runID, func(r *run.Run) { r.DiskWarning = warning })
}

// Interrupt has the driver end a run's agent, as stopped or failed. Unlike Service.Stop, it leaves the run's
// workflow and its subagents alone: it is for the step that is closing the run already.
func Interrupt(ctx context.Context, db *store.Store, runID string, cause run.Ending) error {
	return updateAndWakeDriver(ctx, db, runID, func(r *run.Run) {
		r.RequestStop(cause.StoppedBy)
		r.CutOff(cause.Failure)
	})
}

func updateAndWakeDriver(ctx context.Context, db *store.Store, runID string, change func(*run.Run)) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.UpdateRun(ctx, runID, change)
		if err != nil {
			return fmt.Errorf("update run %s: %w", run.ShortID(runID), err)
		}
		tx.Notify(store.ControlTopic(r.ChainID))
		return nil
	})
}

// RecordKilledForDisk records why the host has killed a run's agent: it went over its disk limit, or was filling the disk.
func RecordKilledForDisk(ctx context.Context, db *store.Store, runID string, cause *run.Failure) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.CutOff(cause) })
		if err != nil {
			return err
		}
		if r.Closed() || cause.Code != run.CodeLimit {
			return nil
		}
		return tx.Append(ctx, runID, run.Event{Type: run.EventError, Code: run.CodeLimit, Name: string(run.ResourceDisk), Text: cause.Message})
	})
}

// AgentExit is the driver's last report of an agent.
type AgentExit struct {
	Ending    run.Ending
	Resources run.Resources
	// Denied has all the tool calls that the driver denied.
	Denied []run.DeniedAction
}

// RecordAgentExit records, in a locked and open run, how an agent ended that the driver followed to its end.
func RecordAgentExit(ctx context.Context, tx *store.Tx, locked run.Run, exit AgentExit) error {
	locked.Exit(exit.Ending)
	locked.Resources = exit.Resources
	locked.DeniedActions = slices.Concat(exit.Denied, locked.Refusals)
	return tx.PutRun(ctx, locked)
}

// RecordAbandoned records the ending of a run whose agent could not be launched, or could not be followed to its end.
// It returns the run as it then is.
func RecordAbandoned(ctx context.Context, db *store.Store, runID string, ending run.Ending) (run.Run, error) {
	r, err := db.UpdateRun(ctx, runID, func(r *run.Run) { r.Exit(ending) })
	if err != nil {
		return r, fmt.Errorf("record why run %s cannot go on: %w", run.ShortID(runID), err)
	}
	return r, nil
}

// RecordCheck stores the result of an open run's check, with an event for those who follow it.
func RecordCheck(ctx context.Context, db *store.Store, runID string, result *run.CheckResult) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.Check = result })
		if err != nil {
			return fmt.Errorf("record the result of the check: %w", err)
		}
		if r.Closed() {
			return nil
		}
		event := run.Debug(run.CodeCheck, "%s", result.Report(5))
		event.IsError = !result.Passed
		return tx.Append(ctx, runID, event)
	})
}

// RevokeGoalResult takes back an agent's claim that its goal is complete, and reports the reason in an event.
func RevokeGoalResult(ctx context.Context, db *store.Store, runID string, reason error) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		if _, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.GoalResult = "" }); err != nil {
			return fmt.Errorf("take back the goal's result: %w", err)
		}
		return tx.Append(ctx, runID, run.Debug(run.CodeGuard, "%v", reason))
	})
}

// RecordSave records the final save of a locked run's work. See run.Run.RecordSave.
func RecordSave(ctx context.Context, tx *store.Tx, locked run.Run, work []run.Work, archiveID string, failure error) error {
	locked.RecordSave(work, archiveID, failure)
	return tx.PutRun(ctx, locked)
}

// RecordCheckpoint records a save of a space in its last provisioned run, which is locked.
// It reports whether the save became one of that run's edits. See run.Run.RecordCheckpoint.
func RecordCheckpoint(ctx context.Context, tx *store.Tx, locked run.Run, save run.Edit) (isEdit bool, err error) {
	isEdit = locked.RecordCheckpoint(save)
	if !locked.Closed() {
		locked.SharedAt = save.Time
	}
	return isEdit, tx.PutRun(ctx, locked)
}

// RecordRefresh records, in a space's last provisioned run, which is locked, the state of the space's worktrees just
// after they were rebuilt from their sources. They may then hold a checkout's uncommitted changes, which are no edit.
func RecordRefresh(ctx context.Context, tx *store.Tx, locked run.Run, work []run.Work) error {
	locked.Refreshed = work
	return tx.PutRun(ctx, locked)
}

// RecordNotice adds to an open run's notices, and stores the event that tells its followers. It skips one that the run has already.
func RecordNotice(ctx context.Context, db *store.Store, runID, notice string) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, runID)
		if err != nil {
			return err
		}
		if r.Closed() || slices.Contains(r.Notices, notice) || len(r.Notices) >= maxNotices {
			return nil
		}
		r.Notices = append(r.Notices, notice)
		if err := tx.PutRun(ctx, r); err != nil {
			return err
		}
		return tx.Append(ctx, runID, run.Debug(run.CodeNotice, "%s", notice))
	})
}

// maxNotices keeps a run's log small, however often its MCP servers fail.
const maxNotices = 100
