package automations

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// HaltGoal pauses or cancels a goal, and stops its segment. The work so far is saved.
// Any goal that could be resumed can be cancelled, which also stops the other runs that spend from its budget.
func (s *Service) HaltGoal(ctx context.Context, id string, status automation.Status, by string) (automation.Goal, error) {
	return s.inGoal(ctx, id, func(tx runs.SpaceTx, g *store.GoalRecord) error {
		if !g.Resumable() || (status == automation.Paused && g.Ended()) {
			return run.Invalidf("goal %s has ended (%s), so there is nothing to stop", run.ShortID(g.ID), g.Outcome())
		}
		if err := haltGoal(ctx, tx, g, status, by); err != nil {
			return err
		}
		if status != automation.Cancelled {
			return nil
		}
		return stopSpenders(ctx, tx.Tx, g.ID, by)
	})
}

// AbandonGoal pauses a goal whose workflow of that epoch is gone, unless the goal has ended, or been resumed, meanwhile.
func (s *Service) AbandonGoal(ctx context.Context, id string, epoch int, by string) error {
	_, err := s.inGoal(ctx, id, func(tx runs.SpaceTx, g *store.GoalRecord) error {
		if g.Status != automation.Active || g.Epoch != epoch {
			return nil
		}
		return haltGoal(ctx, tx, g, automation.Paused, by)
	})
	return err
}

func haltGoal(ctx context.Context, tx runs.SpaceTx, g *store.GoalRecord, status automation.Status, by string) error {
	if err := tx.StopChain(ctx, g.RunID, by); err != nil {
		return err
	}
	return endGoal(ctx, tx, g, automation.Ruling{Status: status, Reason: fmt.Sprintf("It was %s by %s.", status, by)})
}

// ResumeGoal takes a goal up again, with any new limits. Its budget and its runs count from its start.
func (s *Service) ResumeGoal(ctx context.Context, id string, limits directive.GoalSpec, caller runs.Caller) (automation.Goal, error) {
	return s.inGoal(ctx, id, func(tx runs.SpaceTx, g *store.GoalRecord) error {
		if !g.Resumable() {
			return run.Invalidf("goal %s is %s: start a new one with /goal", run.ShortID(g.ID), g.Status)
		}
		if last, err := tx.LastAttempt(ctx, g.RunID); err == nil && !last.Closed() {
			return run.Invalidf("its run %s is still %s: wait for that, or `dispatch goal pause` first", run.ShortID(last.ID), last.Status)
		}
		if caller.UserID != g.Template.ActingUserID { // nobody goes on with another's key
			if err := tx.DeleteCallerKey(ctx, g.ID); err != nil {
				return err
			}
		}
		g.Epoch++
		runs.ActFor(&g.Template, caller)
		return s.activate(ctx, tx, g, limits, caller)
	})
}

// pauseGoal follows a human's stop of a segment, even if the goal's workflow is gone.
func pauseGoal(ctx context.Context, tx runs.SpaceTx, r run.Run, stoppedBy string) error {
	if r.GoalID == "" || stoppedBy == "" || r.GoalResult != "" {
		return nil
	}
	g, err := store.Goals.Lock(ctx, tx.Tx, r.GoalID)
	if err != nil || g.Status != automation.Active || g.RunID != r.ChainID {
		return err
	}
	g.Status, g.Reason = automation.Paused, "Stopped by "+stoppedBy+"."
	return store.Goals.Put(ctx, tx.Tx, g)
}

// cancelGoals ends the goals that could still go on in a space which is being deleted.
func cancelGoals(ctx context.Context, tx runs.SpaceTx) error {
	goals, err := store.Goals.Group(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return fmt.Errorf("list the goals of the space %s: %w", tx.Space.Name, err)
	}
	for _, g := range goals {
		if !g.Resumable() {
			continue
		}
		if err := endGoal(ctx, tx, &g, spaceDeleted); err != nil {
			return err
		}
		if err := store.Goals.Put(ctx, tx.Tx, g); err != nil {
			return err
		}
		if err := stopSpenders(ctx, tx.Tx, g.ID, "its goal"); err != nil {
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
		if r.Terms.Ceiling.BudgetID != budgetID || r.Subagent() || r.StoppedBy != "" {
			continue
		}
		err := runs.LockSpace(ctx, tx, r.SpaceID, func(tx runs.SpaceTx) error { return tx.StopChain(ctx, r.ChainID, by) })
		if err != nil {
			return fmt.Errorf("stop run %s: %w", run.ShortID(r.ID), err)
		}
	}
	return nil
}
