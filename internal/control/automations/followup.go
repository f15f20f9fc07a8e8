package automations

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const maxFollowUps = 100

// FollowUp stores f, once for each id, and has its timer started. f names its space and its schedule, and may name its agent and its choice.
func (s *Service) FollowUp(ctx context.Context, f automation.FollowUp, by Author) (_ automation.FollowUp, err error) {
	if err := run.ValidateMessage(f.Text); err != nil {
		return f, err
	}
	if f.NextAt, err = firstTime(f.Schedule, time.Now().UTC()); err != nil {
		return f, err
	}
	err = s.runs.InSpace(ctx, f.SpaceID, func(tx runs.SpaceTx) error {
		others, err := store.FollowUps.Group(ctx, tx.Reader, f.SpaceID)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(others, func(other automation.FollowUp) bool { return other.ID == f.ID }); i >= 0 {
			f = others[i]
			return nil
		}
		if len(others) >= maxFollowUps {
			return run.Invalidf("the space has %d follow-ups already: cancel some first", maxFollowUps)
		}
		return s.addFollowUp(ctx, tx, &f, by)
	})
	return f, err
}

func (s *Service) addFollowUp(ctx context.Context, tx runs.SpaceTx, f *automation.FollowUp, by Author) error {
	if _, err := tx.Run(ctx, followUpRunID(f.ID, 1)); !errors.Is(err, store.ErrNotFound) {
		return cmp.Or(err, run.Invalidf("the same follow-up has come due already, and waits for this run to end"))
	}
	if by.Origin.RunID == "" {
		if _, err := readTask(tx.Workspace, by.Name, f.Text); err != nil {
			return err
		}
	}
	agent, err := toWake(ctx, tx, *f)
	if err != nil {
		return err
	}
	f.WorkspaceID, f.SpaceName, f.AgentID, f.AgentName, f.CreatedBy = tx.Workspace.ID, tx.Space.Name, agent.ID, agent.Name, by.Name
	if f.Origin, err = s.adopt(ctx, tx.Tx, f.ID, by); err != nil {
		return err
	}
	if err := store.FollowUps.Put(ctx, tx.Tx, *f); err != nil {
		return err
	}
	return store.EnqueueWithInput(ctx, tx.Tx, timerErrand(*f), dueOf(*f))
}

// RestartFollowUp gives a follow-up a new workflow, in place of one that Temporal has lost or terminated by itself.
func (s *Service) RestartFollowUp(ctx context.Context, id string) error {
	return s.inFollowUp(ctx, id, func(tx runs.SpaceTx, f automation.FollowUp) error {
		errand := timerErrand(f)
		errand.Restart = true
		return store.EnqueueWithInput(ctx, tx.Tx, errand, dueOf(f))
	})
}

func timerErrand(f automation.FollowUp) store.OutboxMessage {
	return store.OutboxMessage{Kind: store.StartWorkflow, Name: contract.FollowUpWorkflow, WorkflowID: f.WorkflowID(), Summary: contract.Summary(f.AgentName + ": " + f.Text)}
}

func dueOf(f automation.FollowUp) contract.Due {
	return contract.Due{ID: f.ID, Fired: f.Fired, At: f.NextAt}
}

// toWake is the agent that a follow-up names, or else the one to whom its text would go as a message.
func toWake(ctx context.Context, tx runs.SpaceTx, f automation.FollowUp) (team.Agent, error) {
	if f.AgentID != "" {
		return runs.FindAgent(ctx, tx.Reader, tx.Workspace.ID, f.AgentID)
	}
	agents, err := tx.Addressees(ctx, run.Request{Prompt: f.Text})
	if err != nil || len(agents) > 1 {
		return team.Agent{}, cmp.Or(err, run.Invalidf("a follow-up wakes one agent, and this one mentions %d: choose with --agent", len(agents)))
	}
	return agents[0], nil
}

func followUpRunID(id string, fired int) string { return run.DerivedID(id, strconv.Itoa(fired)) }

// inFollowUp runs change with a follow-up and its space locked. It does nothing for one that is gone.
func (s *Service) inFollowUp(ctx context.Context, id string, change func(runs.SpaceTx, automation.FollowUp) error) error {
	f, err := store.FollowUps.Get(ctx, s.db.Reader, id)
	if err == nil {
		err = s.runs.InSpace(ctx, f.SpaceID, func(tx runs.SpaceTx) error {
			f, err := store.FollowUps.Lock(ctx, tx.Tx, id)
			if err != nil {
				return err
			}
			return change(tx, f)
		})
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// FireFollowUp wakes a follow-up's agent, once for each time, and returns the next time if there is one.
func (s *Service) FireFollowUp(ctx context.Context, due contract.Due) (next contract.Due, err error) {
	err = s.inFollowUp(ctx, due.ID, func(tx runs.SpaceTx, f automation.FollowUp) (err error) {
		if f.Fired <= due.Fired {
			if f.NextAt, err = s.fire(ctx, tx, &f, due.At); err != nil {
				return err
			}
		}
		if f.NextAt.IsZero() {
			return forgetFollowUp(ctx, tx, f)
		}
		next = dueOf(f)
		return store.FollowUps.Put(ctx, tx.Tx, f)
	})
	return next, err
}

// fire skips a time while the last one's run is still open. A follow-up whose agent cannot be woken has no next time.
func (s *Service) fire(ctx context.Context, tx runs.SpaceTx, f *automation.FollowUp, at time.Time) (next time.Time, err error) {
	f.Fired++
	last, err := tx.LastAttempt(ctx, f.RunID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return next, err
	}
	if err != nil || last.Closed() {
		byAgent := f.Origin.RunID != ""
		w := wake{
			id: followUpRunID(f.ID, f.Fired), reason: run.WakeFollowUp, agentID: f.AgentID, origin: f.Origin, typed: !byAgent,
			message: run.Message{Author: f.CreatedBy, FromAgent: byAgent, Text: f.Text}, request: run.Request{Choice: f.Choice},
		}
		if started, err := s.wake(ctx, tx, w); !started {
			return next, err
		}
		if f.RunID = w.id; byAgent {
			f.Origin.Hops++
		}
	}
	return recurrence(f.Schedule, at, time.Now().UTC())
}

// CancelFollowUp removes a follow-up, and ends its timer. It can be repeated.
func (s *Service) CancelFollowUp(ctx context.Context, id string) error {
	return s.inFollowUp(ctx, id, func(tx runs.SpaceTx, f automation.FollowUp) error { return cancelFollowUp(ctx, tx, f) })
}

// cancelFollowUps cancels all those of the space.
func cancelFollowUps(ctx context.Context, tx runs.SpaceTx) error {
	all, err := store.FollowUps.Group(ctx, tx.Reader, tx.Space.ID)
	for _, f := range all {
		err = cmp.Or(err, cancelFollowUp(ctx, tx, f))
	}
	return err
}

func cancelFollowUp(ctx context.Context, tx runs.SpaceTx, f automation.FollowUp) error {
	return cmp.Or(forgetFollowUp(ctx, tx, f), tx.Enqueue(ctx, store.OutboxMessage{Kind: store.CancelWorkflow, WorkflowID: f.WorkflowID()}))
}

func forgetFollowUp(ctx context.Context, tx runs.SpaceTx, f automation.FollowUp) error {
	return cmp.Or(store.FollowUps.Delete(ctx, tx.Tx, f.ID), tx.DeleteCallerKey(ctx, f.ID))
}
