package automations

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// HaltGoal pauses or cancels a goal, and stops its current run. The work so far is saved.
// Any goal that could be resumed can be cancelled, which also stops the other runs that spend from its budget.
func (s *Service) HaltGoal(ctx context.Context, id string, status automation.Status, by string) (automation.Goal, error) {
	return s.inGoal(ctx, id, func(tx runs.SpaceTx, goal *store.GoalRecord) error {
		nothingToPause := status == automation.Paused && goal.Ended()
		if !goal.Resumable() || nothingToPause {
			return run.Invalidf("goal %s has ended (%s), so there is nothing to stop", run.ShortID(goal.ID), goal.Outcome())
		}
		if err := haltGoal(ctx, tx, goal, status, by); err != nil {
			return err
		}
		if status != automation.Cancelled {
			return nil
		}
		return stopSpenders(ctx, tx.Tx, goal.ID, by)
	})
}

// AbandonGoal pauses a goal whose workflow has disappeared. epoch is the epoch of that workflow:
// if the goal has ended or been resumed since, nothing changes.
func (s *Service) AbandonGoal(ctx context.Context, id string, epoch int, by string) error {
	_, err := s.inGoal(ctx, id, func(tx runs.SpaceTx, goal *store.GoalRecord) error {
		if !goal.ActiveIn(epoch) {
			return nil
		}
		return haltGoal(ctx, tx, goal, automation.Paused, by)
	})
	return err
}

// haltGoal stops the current run of a locked goal, and gives the goal the status Paused or Cancelled.
func haltGoal(ctx context.Context, tx runs.SpaceTx, goal *store.GoalRecord, status automation.Status, by string) error {
	if err := tx.StopChain(ctx, goal.RunID, by); err != nil {
		return err
	}
	return endGoal(ctx, tx, goal, automation.Ruling{Status: status, Reason: fmt.Sprintf("It was %s by %s.", status, by)})
}

// ResumeGoal starts a new workflow for a goal that is paused, has failed or has reached a limit. Limits that are set replace the old ones.
// Spend and runs still count from the start of the goal.
func (s *Service) ResumeGoal(ctx context.Context, id string, limits directive.GoalSpec, caller runs.Caller) (automation.Goal, error) {
	return s.inGoal(ctx, id, func(tx runs.SpaceTx, goal *store.GoalRecord) error {
		if !goal.Resumable() {
			return run.Invalidf("goal %s is %s: start a new one with /goal", run.ShortID(goal.ID), goal.Status)
		}
		last, err := tx.LastAttempt(ctx, goal.RunID)
		switch {
		case errors.Is(err, store.ErrNotFound): // it was paused before its first run
		case err != nil:
			return err
		case !last.Closed():
			return run.Invalidf("its run %s is still %s: wait for that, or `dispatch goal pause` first", run.ShortID(last.ID), last.Status)
		}
		// Another user who resumes the goal must not spend on the previous user's keys.
		if caller.UserID != goal.Template.ActingUserID {
			if err := tx.DeleteCallerKey(ctx, goal.ID); err != nil {
				return err
			}
		}
		goal.Epoch++
		runs.ActFor(&goal.Template, caller)
		return s.activateGoal(ctx, tx, goal, limits, caller)
	})
}

// pauseGoal pauses a goal whose current run somebody has stopped. The goal's workflow would decide the same,
// but doing it in the transaction that closes the run also covers a goal whose workflow is gone.
func pauseGoal(ctx context.Context, tx runs.SpaceTx, r run.Run, stoppedBy string) error {
	if r.GoalID == "" || stoppedBy == "" {
		return nil
	}
	if r.GoalResult != "" { // the agent completed the goal before the stop reached it
		return nil
	}
	goal, err := store.Goals.Lock(ctx, tx.Tx, r.GoalID)
	if err != nil {
		return err
	}
	if goal.Status != automation.Active || goal.RunID != r.ChainID {
		return nil
	}
	goal.Status = automation.Paused
	goal.Reason = "Stopped by " + stoppedBy + "."
	return store.Goals.Put(ctx, tx.Tx, goal)
}

// cancelGoals cancels every goal of the locked space that could still be resumed, since the space is being deleted.
func cancelGoals(ctx context.Context, tx runs.SpaceTx) error {
	goals, err := store.Goals.Group(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return fmt.Errorf("list the goals of the space %s: %w", tx.Space.Name, err)
	}
	for _, goal := range goals {
		if !goal.Resumable() {
			continue
		}
		if err := endGoal(ctx, tx, &goal, spaceDeleted); err != nil {
			return err
		}
		if err := store.Goals.Put(ctx, tx.Tx, goal); err != nil {
			return err
		}
		if err := stopSpenders(ctx, tx.Tx, goal.ID, "its goal"); err != nil {
			return err
		}
	}
	return nil
}

// stopSpenders stops every open run that spends from a budget, in whichever space it works.
func stopSpenders(ctx context.Context, tx *store.Tx, budgetID, by string) error {
	open, err := tx.OpenRuns(ctx)
	if err != nil {
		return fmt.Errorf("list the runs to stop: %w", err)
	}
	for _, r := range open {
		if r.Terms.Ceiling.BudgetID != budgetID {
			continue
		}
		if r.Subagent() || r.StoppedBy != "" { // a subagent is stopped together with its parent
			continue
		}
		err := runs.LockSpace(ctx, tx, r.SpaceID, func(tx runs.SpaceTx) error { return tx.StopChain(ctx, r.ChainID, by) })
		if err != nil {
			return fmt.Errorf("stop run %s: %w", run.ShortID(r.ID), err)
		}
	}
	return nil
}
