package automations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// spaceDeleted is how a goal ends when its space is deleted.
var spaceDeleted = automation.Ruling{Status: automation.Cancelled, Reason: "Its space was deleted."}

// BeginGoal stores the goal that a /goal or /loop command asks for, and starts its workflow.
// Each of the goal's runs, called its segments, is a copy of template with message as its task.
func (s *Service) BeginGoal(ctx context.Context, tx runs.SpaceTx, template run.Run, message run.Message, command directive.Directive, caller runs.Caller) (automation.Goal, error) {
	spec, err := directive.ParseGoal(command.Text)
	if err != nil {
		return automation.Goal{}, err
	}
	if template.Mode.Profile().Required {
		return automation.Goal{}, run.Invalidf("a goal cannot run in %s mode: send it with --mode chat", template.Mode)
	}
	goal := store.GoalRecord{
		Template: template,
		Message:  message,
		Goal: automation.Goal{
			ID:          uuid.NewString(),
			WorkspaceID: tx.Workspace.ID,
			SpaceID:     tx.Space.ID,
			SpaceName:   tx.Space.Name,
			AgentName:   template.AgentName,
			Text:        spec.Text,
			Loop:        command.Kind == directive.Loop,
			Check:       cmp.Or(spec.Check, template.Terms.Check),
			CreatedAt:   time.Now().UTC(),
		},
	}
	// The command's own --budget comes first, then the request's budget, then the default.
	requestCents := template.Terms.Ceiling.AllowanceMicros / run.MicrosPerCent
	spec.BudgetCents = cmp.Or(spec.BudgetCents, requestCents, automation.GoalCents)
	err = s.activateGoal(ctx, tx, &goal, spec, caller)
	return goal.Goal, err
}

// activateGoal makes a new or resumed goal active, stores it, and starts a workflow for it.
// A limit that is zero in limits stays as it is. A goal that could not run a single segment is refused.
func (s *Service) activateGoal(ctx context.Context, tx runs.SpaceTx, goal *store.GoalRecord, limits directive.GoalSpec, caller runs.Caller) error {
	goal.BudgetCents = cmp.Or(limits.BudgetCents, goal.BudgetCents)
	goal.MaxRuns = cmp.Or(limits.MaxRuns, goal.MaxRuns)
	if limits.Days > 0 {
		goal.Deadline = time.Now().Add(time.Duration(limits.Days * float64(24*time.Hour))).UTC()
	}
	goal.Status = automation.Active
	goal.Reason = ""
	goal.LimitReached = ""
	goal.BadSegments = 0
	if ruling := goal.Rule(goal.Limits, run.Log{}, time.Now()); ruling.Status != automation.Active {
		return run.Invalidf("%s To go on, give it a higher --budget or --max, or more --days", ruling.Reason)
	}

	// The caller's keys are kept under the goal's id, and a run's keys are looked up by its chain's id.
	// Resolving them now refuses a goal without a usable key while the caller is there to read why.
	goal.Template.ChainID = goal.ID
	if err := s.keys.Keep(ctx, tx.Tx, goal.ID, caller.Keys, ""); err != nil {
		return err
	}
	if _, err := s.keys.Resolve(ctx, tx.Reader, goal.Template); err != nil {
		return err
	}

	if err := store.Goals.Put(ctx, tx.Tx, *goal); err != nil {
		return err
	}
	state := contract.GoalState{GoalID: goal.ID, Epoch: goal.Epoch, Tally: goal.Tally}
	return startWorkflow(ctx, tx, contract.GoalWorkflow, goal.WorkflowID(), goal.AgentName+": "+goal.Text, state)
}

// inGoal calls change with a goal and its space locked, and with the goal's spend up to date. It then stores the goal and returns it.
func (s *Service) inGoal(ctx context.Context, id string, change func(runs.SpaceTx, *store.GoalRecord) error) (automation.Goal, error) {
	// This first read only finds the space, which must be locked before the goal is.
	goal, err := store.Goals.Get(ctx, s.db.Reader, id)
	if err != nil {
		return automation.Goal{}, err
	}
	err = s.runs.InSpace(ctx, goal.SpaceID, func(tx runs.SpaceTx) (err error) {
		goal, err = store.Goals.Lock(ctx, tx.Tx, id)
		if err != nil {
			return err
		}
		goal.SpentMicros, err = tx.BudgetSpent(ctx, id)
		if err != nil {
			return err
		}
		if err := change(tx, &goal); err != nil {
			return err
		}
		return store.Goals.Put(ctx, tx.Tx, goal)
	})
	return goal.Goal, err
}

// ReadGoal returns what a goal's workflow needs to decide on the next segment: the limits, the spend, and whether the goal is still its own.
func (s *Service) ReadGoal(ctx context.Context, state contract.GoalState) (contract.GoalReading, error) {
	goal, err := store.Goals.Get(ctx, s.db.Reader, state.GoalID)
	if err != nil {
		return contract.GoalReading{}, err
	}
	spent, err := s.db.BudgetSpent(ctx, goal.ID)
	if err != nil {
		return contract.GoalReading{}, err
	}
	return contract.GoalReading{Current: goal.ActiveIn(state.Epoch), Limits: goal.Limits, SpentMicros: spent}, nil
}

// RuleGoal carries out the decision of a goal's workflow: it starts the next segment and returns it, or ends the goal.
// The run is zero if there is no next segment. Repeating a call returns the same segment.
func (s *Service) RuleGoal(ctx context.Context, ruling contract.GoalRuling) (run.Run, error) {
	var segment run.Run
	_, err := s.inGoal(ctx, ruling.GoalID, func(tx runs.SpaceTx, goal *store.GoalRecord) error {
		segmentID := run.DerivedID(goal.ID, fmt.Sprint(ruling.Epoch, " ", ruling.Segments))
		existing, err := tx.Run(ctx, segmentID)
		if err == nil {
			segment = existing
			return nil
		}
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}

		switch {
		case !goal.ActiveIn(ruling.Epoch): // somebody paused, cancelled or resumed it while the workflow decided
			return nil
		case tx.Space.Deleted:
			return endGoal(ctx, tx, goal, spaceDeleted)
		case ruling.Status != automation.Active:
			return endGoal(ctx, tx, goal, ruling.Ruling)
		}
		segment, err = s.startSegment(ctx, tx, goal, segmentID, ruling)
		return err
	})
	return segment, err
}

// startSegment queues a goal's next run, with the allowance that the ruling gives it.
func (s *Service) startSegment(ctx context.Context, tx runs.SpaceTx, goal *store.GoalRecord, segmentID string, ruling contract.GoalRuling) (run.Run, error) {
	goal.Segments = ruling.Segments + 1
	goal.BadSegments = ruling.BadSegments

	segment := runs.Successor(goal.Template, segmentID)
	segment.GoalID = goal.ID
	segment.Starter = goal.WorkflowID()
	segment.Terms.Check = goal.Check
	segment.Terms.NoCheck = segment.Terms.NoCheck && goal.Check == ""
	segment.Terms.Ceiling = run.Ceiling{
		BudgetID:        goal.ID,
		FloorMicros:     ruling.SpentMicros,
		AllowanceMicros: ruling.AllowanceMicros,
		WholeMicros:     goal.BudgetCents * run.MicrosPerCent,
	}

	task := goal.Message
	task.Directive = prompt.Pursue(goal.Goal)
	if goal.RunID != "" {
		// A later segment is told how far the one before it got. The conversation shows the task only once.
		previous, err := tx.LastAttempt(ctx, goal.RunID)
		if err != nil {
			return run.Run{}, fmt.Errorf("read the previous run of goal %s: %w", run.ShortID(goal.ID), err)
		}
		task.Unlisted = true
		segment.WakeReason = run.WakeFollowUp
		segment.ContinuationSummary = previous.Handover
	}
	goal.RunID = segmentID
	err := s.runs.Start(ctx, tx, &segment, task, runs.Caller{KeysOf: goal.ID, Unattended: true})
	return segment, err
}

// endGoal ends or pauses a locked goal, which the caller then stores. Only a paused goal keeps its provider keys.
func endGoal(ctx context.Context, tx runs.SpaceTx, goal *store.GoalRecord, ruling automation.Ruling) error {
	// A goal that has reached a limit can still be cancelled. GoalEnded may set off a trigger, so it is not published again then.
	endedBefore := goal.Ended()
	goal.Status = ruling.Status
	goal.Reason = ruling.Reason
	goal.LimitReached = ruling.LimitReached
	if endedBefore || !goal.Ended() {
		return nil
	}
	tx.Publish(automation.DomainEvent{
		Type:         automation.GoalEnded,
		WorkspaceID:  goal.WorkspaceID,
		AgentName:    goal.AgentName,
		SpaceID:      goal.SpaceID,
		GoalID:       goal.ID,
		RunID:        goal.RunID,
		ActingUserID: goal.Template.ActingUserID,
		Text:         run.Headline(goal.Outcome()+": "+goal.Reason, 300),
	})
	return tx.DeleteCallerKey(ctx, goal.ID)
}
