package automations

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// maxFollowUps is the most follow-ups that one space may have.
const maxFollowUps = 100

// FollowUp stores a follow-up, and starts the workflow that waits for its time. The caller sets its id, space and schedule,
// and may set its agent and model. If the space already has a follow-up with that id, that one is returned unchanged.
func (s *Service) FollowUp(ctx context.Context, followUp automation.FollowUp, author Author) (automation.FollowUp, error) {
	if err := run.ValidateMessage(followUp.Text); err != nil {
		return followUp, err
	}
	first, err := firstTime(followUp.Schedule, time.Now().UTC())
	if err != nil {
		return followUp, err
	}
	followUp.NextAt = first
	followUp.FirstAt = first

	err = s.runs.InSpace(ctx, followUp.SpaceID, func(tx runs.SpaceTx) error {
		existing, err := store.FollowUps.Group(ctx, tx.Reader, followUp.SpaceID)
		if err != nil {
			return err
		}
		for _, other := range existing {
			if other.ID == followUp.ID {
				followUp = other
				return nil
			}
		}
		if len(existing) >= maxFollowUps {
			return run.Invalidf("the space has %d follow-ups already: cancel some first", maxFollowUps)
		}
		return s.addFollowUp(ctx, tx, &followUp, author)
	})
	return followUp, err
}

// addFollowUp completes and stores a new follow-up of the locked space.
func (s *Service) addFollowUp(ctx context.Context, tx runs.SpaceTx, followUp *automation.FollowUp, author Author) error {
	// A follow-up is deleted once it has fired for the last time. Added again under the same id, it would derive
	// the id of a run that exists, and so start nothing.
	firedBefore, err := runExists(ctx, tx, followUpRunID(followUp.ID, 1))
	if err != nil {
		return err
	}
	if firedBefore {
		return run.Invalidf("the same follow-up has come due already, and waits for this run to end")
	}
	// A person's text is parsed again when it is due. Checking it now lets them correct it.
	if author.Origin.RunID == "" {
		if _, err := parseDelayedTask(tx.Workspace, author.Name, followUp.Text); err != nil {
			return err
		}
	}
	agent, err := followUpAgent(ctx, tx, *followUp)
	if err != nil {
		return err
	}

	followUp.WorkspaceID = tx.Workspace.ID
	followUp.SpaceName = tx.Space.Name
	followUp.AgentID = agent.ID
	followUp.AgentName = agent.Name
	followUp.CreatedBy = author.Name
	followUp.Origin, err = s.keepAuthorsKeys(ctx, tx.Tx, followUp.ID, author)
	if err != nil {
		return err
	}
	if err := store.FollowUps.Put(ctx, tx.Tx, *followUp); err != nil {
		return err
	}
	return store.EnqueueWithInput(ctx, tx.Tx, timerStart(*followUp), nextDue(*followUp))
}

// followUpAgent returns the agent that a follow-up names, or else the one that would get its text as a message.
func followUpAgent(ctx context.Context, tx runs.SpaceTx, followUp automation.FollowUp) (team.Agent, error) {
	if followUp.AgentID != "" {
		return runs.FindAgent(ctx, tx.Reader, tx.Workspace.ID, followUp.AgentID)
	}
	agents, err := tx.Addressees(ctx, run.Request{Prompt: followUp.Text})
	if err != nil {
		return team.Agent{}, err
	}
	if len(agents) > 1 {
		return team.Agent{}, run.Invalidf("a follow-up wakes one agent, and this one mentions %d: choose with --agent", len(agents))
	}
	return agents[0], nil
}

// RestartFollowUp gives a follow-up a new workflow, in place of one that Temporal has lost or terminated by itself.
func (s *Service) RestartFollowUp(ctx context.Context, id string) error {
	return s.inFollowUp(ctx, id, func(tx runs.SpaceTx, followUp automation.FollowUp) error {
		start := timerStart(followUp)
		start.Restart = true
		return store.EnqueueWithInput(ctx, tx.Tx, start, nextDue(followUp))
	})
}

// timerStart returns the outbox message that starts a follow-up's workflow.
func timerStart(followUp automation.FollowUp) store.OutboxMessage {
	return store.OutboxMessage{
		Kind:       store.StartWorkflow,
		Name:       contract.FollowUpWorkflow,
		WorkflowID: followUp.WorkflowID(),
		Summary:    contract.Summary(followUp.AgentName + ": " + followUp.Text),
	}
}

// nextDue tells a follow-up's workflow how long to sleep.
func nextDue(followUp automation.FollowUp) contract.Due {
	return contract.Due{ID: followUp.ID, Fired: followUp.Fired, At: followUp.NextAt}
}

// followUpRunID returns the id of the run that a follow-up starts when it comes due for the nth time, counting from 1.
func followUpRunID(followUpID string, nth int) string {
	return run.DerivedID(followUpID, strconv.Itoa(nth))
}

// inFollowUp calls change with a follow-up and its space locked. It does nothing if the follow-up has been deleted.
func (s *Service) inFollowUp(ctx context.Context, id string, change func(runs.SpaceTx, automation.FollowUp) error) error {
	// This first read only finds the space, which must be locked before the follow-up is.
	unlocked, err := store.FollowUps.Get(ctx, s.db.Reader, id)
	if err != nil {
		return ignoreNotFound(err)
	}
	err = s.runs.InSpace(ctx, unlocked.SpaceID, func(tx runs.SpaceTx) error {
		followUp, err := store.FollowUps.Lock(ctx, tx.Tx, id)
		if err != nil {
			return err
		}
		return change(tx, followUp)
	})
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// FireFollowUp wakes a follow-up's agent, and returns when the follow-up is due next. If it never is, the follow-up
// is deleted and the result is zero. Repeating a call with the same due wakes nobody.
func (s *Service) FireFollowUp(ctx context.Context, due contract.Due) (contract.Due, error) {
	var next contract.Due
	err := s.inFollowUp(ctx, due.ID, func(tx runs.SpaceTx, followUp automation.FollowUp) error {
		alreadyFired := followUp.Fired > due.Fired
		if !alreadyFired {
			nextAt, err := s.fireFollowUp(ctx, tx, &followUp, due.At)
			if err != nil {
				return err
			}
			followUp.NextAt = nextAt
		}
		if followUp.NextAt.IsZero() {
			return deleteFollowUp(ctx, tx, followUp)
		}
		next = nextDue(followUp)
		return store.FollowUps.Put(ctx, tx.Tx, followUp)
	})
	return next, err
}

// fireFollowUp starts the run of a follow-up that is due, and returns its next time, or zero if it has none.
// While the previous run is still open, this time is skipped, so that runs do not pile up.
// A follow-up whose agent cannot be woken has no next time.
func (s *Service) fireFollowUp(ctx context.Context, tx runs.SpaceTx, followUp *automation.FollowUp, dueAt time.Time) (time.Time, error) {
	followUp.Fired++
	previous, err := tx.LastAttempt(ctx, followUp.RunID)
	switch {
	case errors.Is(err, store.ErrNotFound): // this is its first run
	case err != nil:
		return time.Time{}, err
	case !previous.Closed():
		return timeAfter(*followUp, dueAt)
	}

	setByAgent := followUp.Origin.RunID != ""
	runID := followUpRunID(followUp.ID, followUp.Fired)
	w := wakeRequest{
		runID:           runID,
		reason:          run.WakeFollowUp,
		agentID:         followUp.AgentID,
		origin:          followUp.Origin,
		writtenByPerson: !setByAgent,
		message:         run.Message{Author: followUp.CreatedBy, FromAgent: setByAgent, Text: followUp.Text},
		request:         run.Request{Choice: followUp.Choice},
	}
	var started bool
	if followUp.NewSpace {
		started, err = s.wakeInNewSpace(ctx, tx, *followUp, w)
	} else {
		started, err = s.wake(ctx, tx, w)
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("start the run of follow-up %s: %w", run.ShortID(followUp.ID), err)
	}
	if !started {
		return time.Time{}, nil
	}
	followUp.RunID = runID
	if setByAgent {
		// Each time counts as a hop, so an agent cannot keep itself running for ever.
		followUp.Origin.Hops++
	}
	return timeAfter(*followUp, dueAt)
}

// timeAfter returns when a follow-up that has just come due does so next, or zero if it never does.
func timeAfter(followUp automation.FollowUp, dueAt time.Time) (time.Time, error) {
	first := followUp.FirstAt
	if first.IsZero() {
		first = dueAt
	}
	// Temporal's clock may be ahead of this one, and the same time must not come due again.
	now := time.Now().UTC()
	if now.Before(dueAt) {
		now = dueAt
	}
	return nextTime(followUp.Schedule, first, now)
}

// CancelFollowUp deletes a follow-up, and cancels its workflow. Cancelling one that is already gone is no error.
func (s *Service) CancelFollowUp(ctx context.Context, id string) error {
	return s.inFollowUp(ctx, id, func(tx runs.SpaceTx, followUp automation.FollowUp) error {
		return cancelFollowUp(ctx, tx, followUp)
	})
}

// cancelFollowUps cancels every follow-up of the locked space.
func cancelFollowUps(ctx context.Context, tx runs.SpaceTx) error {
	followUps, err := store.FollowUps.Group(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return err
	}
	for _, followUp := range followUps {
		if err := cancelFollowUp(ctx, tx, followUp); err != nil {
			return err
		}
	}
	return nil
}

func cancelFollowUp(ctx context.Context, tx runs.SpaceTx, followUp automation.FollowUp) error {
	if err := deleteFollowUp(ctx, tx, followUp); err != nil {
		return err
	}
	return tx.Enqueue(ctx, store.OutboxMessage{Kind: store.CancelWorkflow, WorkflowID: followUp.WorkflowID()})
}

// deleteFollowUp deletes a follow-up, and the provider keys that were kept for its runs.
func deleteFollowUp(ctx context.Context, tx runs.SpaceTx, followUp automation.FollowUp) error {
	if err := store.FollowUps.Delete(ctx, tx.Tx, followUp.ID); err != nil {
		return err
	}
	return tx.DeleteCallerKey(ctx, followUp.ID)
}
