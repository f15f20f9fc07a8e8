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

var spaceDeleted = automation.Ruling{Status: automation.Cancelled, Reason: "Its space was deleted."}

// BeginGoal stores a goal whose segments are made from template, and has its workflow started.
func (s *Service) BeginGoal(ctx context.Context, tx runs.SpaceTx, template run.Run, m run.Message, d directive.Directive, caller runs.Caller) (automation.Goal, error) {
	spec, err := directive.ParseGoal(d.Text)
	if err != nil {
		return automation.Goal{}, err
	}
	if template.Mode.Profile().Required {
		return automation.Goal{}, run.Invalidf("a goal cannot run in %s mode: send it with --mode chat", template.Mode)
	}
	g := store.GoalRecord{Template: template, Message: m, Goal: automation.Goal{
		ID: uuid.NewString(), WorkspaceID: tx.Workspace.ID, SpaceID: tx.Space.ID, SpaceName: tx.Space.Name, AgentName: template.AgentName,
		Text: spec.Text, Loop: d.Kind == directive.Loop, Check: spec.Check, CreatedAt: time.Now().UTC(),
	}}
	spec.BudgetCents = cmp.Or(spec.BudgetCents, template.Terms.Ceiling.AllowanceMicros/run.MicrosPerCent, automation.GoalCents)
	err = s.activate(ctx, tx, &g, spec, caller)
	return g.Goal, err
}

// activate applies the limits that are given, keeps the caller's keys, and has a new workflow take the goal up.
func (s *Service) activate(ctx context.Context, tx runs.SpaceTx, g *store.GoalRecord, limits directive.GoalSpec, caller runs.Caller) error {
	g.BudgetCents, g.MaxRuns = cmp.Or(limits.BudgetCents, g.BudgetCents), cmp.Or(limits.MaxRuns, g.MaxRuns)
	if limits.Days > 0 {
		g.Deadline = time.Now().Add(time.Duration(limits.Days * float64(24*time.Hour))).UTC()
	}
	g.Status, g.Reason, g.LimitReached = automation.Active, "", ""
	g.BadSegments, g.Template.ChainID = 0, g.ID
	if ruling := g.Rule(g.Limits, run.Log{}, time.Now()); ruling.Status != automation.Active {
		return run.Invalidf("%s To go on, give it a higher --budget or --max, or more --days", ruling.Reason)
	}
	if err := s.keys.Keep(ctx, tx.Tx, g.ID, caller.Keys, ""); err != nil {
		return err
	}
	if _, _, err := s.keys.Resolve(ctx, tx.Reader, g.Template); err != nil {
		return err
	}
	if err := store.Goals.Put(ctx, tx.Tx, *g); err != nil {
		return err
	}
	return beginWorkflow(ctx, tx, contract.GoalWorkflow, g.WorkflowID(), g.AgentName+": "+g.Text, contract.GoalState{GoalID: g.ID, Epoch: g.Epoch, Tally: g.Tally})
}

// inGoal runs change with a goal and its space locked, and the goal's spend brought up to date.
func (s *Service) inGoal(ctx context.Context, id string, change func(runs.SpaceTx, *store.GoalRecord) error) (automation.Goal, error) {
	g, err := store.Goals.Get(ctx, s.db.Reader, id)
	if err != nil {
		return g.Goal, err
	}
	err = s.runs.InSpace(ctx, g.SpaceID, func(tx runs.SpaceTx) (err error) {
		if g, err = store.Goals.Lock(ctx, tx.Tx, id); err != nil {
			return err
		}
		if g.SpentMicros, err = tx.BudgetSpent(ctx, id); err != nil {
			return err
		}
		if err := change(tx, &g); err != nil {
			return err
		}
		return store.Goals.Put(ctx, tx.Tx, g)
	})
	return g.Goal, err
}

// ReadGoal tells a goal's workflow what it needs for a ruling.
func (s *Service) ReadGoal(ctx context.Context, state contract.GoalState) (contract.GoalReading, error) {
	g, err := store.Goals.Get(ctx, s.db.Reader, state.GoalID)
	if err != nil {
		return contract.GoalReading{}, err
	}
	spent, err := s.db.BudgetSpent(ctx, g.ID)
	return contract.GoalReading{Current: g.Status == automation.Active && g.Epoch == state.Epoch, Limits: g.Limits, SpentMicros: spent}, err
}

// RuleGoal ends a goal, or makes its next segment, as its current workflow says. It can be repeated.
func (s *Service) RuleGoal(ctx context.Context, ruling contract.GoalRuling) (segment run.Run, err error) {
	_, err = s.inGoal(ctx, ruling.GoalID, func(tx runs.SpaceTx, g *store.GoalRecord) error {
		id := run.DerivedID(g.ID, fmt.Sprint(ruling.Epoch, " ", ruling.Segments))
		if segment, err = tx.Run(ctx, id); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		switch {
		case g.Epoch != ruling.Epoch || g.Status != automation.Active:
			return nil
		case tx.Space.Deleted:
			return endGoal(ctx, tx, g, spaceDeleted)
		case ruling.Status != automation.Active:
			return endGoal(ctx, tx, g, ruling.Ruling)
		}
		g.Segments, g.BadSegments = ruling.Segments+1, ruling.BadSegments
		segment = runs.Successor(g.Template, id)
		segment.GoalID, segment.Starter, segment.Terms.Check = g.ID, g.WorkflowID(), g.Check
		segment.Terms.Ceiling = run.Ceiling{BudgetID: g.ID, FloorMicros: ruling.SpentMicros, AllowanceMicros: ruling.AllowanceMicros, WholeMicros: g.BudgetCents * run.MicrosPerCent}
		m := g.Message
		if m.Directive = prompt.Pursue(g.Goal); g.RunID != "" {
			previous, err := tx.LastAttempt(ctx, g.RunID)
			if err != nil {
				return err
			}
			m.Unlisted, segment.WakeReason, segment.ContinuationSummary = true, run.WakeFollowUp, previous.Handover
		}
		g.RunID = id
		return s.runs.Start(ctx, tx, &segment, m, runs.Caller{KeysOf: g.ID, Unattended: true})
	})
	return segment, err
}

// endGoal ends or pauses a goal, which the caller then writes back. A paused one keeps its caller's keys.
func endGoal(ctx context.Context, tx runs.SpaceTx, g *store.GoalRecord, ruling automation.Ruling) error {
	announced := g.Ended() // GoalEnded may set off a trigger, so cancelling a goal that had run out does not publish it again
	g.Status, g.Reason, g.LimitReached = ruling.Status, ruling.Reason, ruling.LimitReached
	if !g.Ended() || announced {
		return nil
	}
	tx.Publish(automation.DomainEvent{
		Type: automation.GoalEnded, WorkspaceID: g.WorkspaceID, AgentName: g.AgentName, SpaceID: g.SpaceID, GoalID: g.ID, RunID: g.RunID,
		ActingUserID: g.Template.ActingUserID, Text: run.Headline(g.Outcome()+": "+g.Reason, 300),
	})
	return tx.DeleteCallerKey(ctx, g.ID)
}
