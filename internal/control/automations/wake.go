package automations

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// wakeRequest describes a run that starts automatically.
type wakeRequest struct {
	// runID is derived from the cause, so that one cause never starts two runs.
	runID   string
	reason  run.WakeReason
	agentID string
	message run.Message
	request run.Request
	// origin holds the user, keys, budget and hop count that the run inherits from its cause.
	origin run.Origin
	// mergeWorkOf lists the runs whose saved work is merged into the space before the agent starts.
	mergeWorkOf []string
	// parentWorkflowID is set if that workflow starts the run's workflow as its child. Otherwise the relay starts it.
	parentWorkflowID string
	// writtenByPerson lets the message invoke a skill with a slash command. An agent's text is never read for commands.
	writtenByPerson bool
	// unpublishedIncident keeps the incident of a failed wake out of the feed, where it could set off triggers.
	unpublishedIncident bool
}

// wake starts an automatic run in the locked space, and reports whether that run now exists.
// A run that is refused is not an error, since there is no caller to tell. It is recorded as an incident.
func (s *Service) wake(ctx context.Context, tx runs.SpaceTx, w wakeRequest) (started bool, err error) {
	exists, err := runExists(ctx, tx, w.runID)
	if err != nil {
		return false, err
	}
	if exists {
		return true, nil
	}
	agent, err := tx.Agent(ctx, tx.Workspace.ID, w.agentID)
	if err != nil {
		return false, err
	}
	incident := automation.Incident{
		ID:           w.runID,
		WorkspaceID:  tx.Workspace.ID,
		AgentName:    agent.Name,
		RunID:        w.origin.RunID,
		ActingUserID: w.origin.UserID,
	}

	refusal := fmt.Sprintf("%s was not woken (%s) in the space %s", agent.Name, w.reason, tx.Space.Name)
	refused, err := enforceHopLimit(ctx, tx.Tx, w, incident, refusal)
	if err != nil {
		return false, err
	}
	if refused {
		return false, nil
	}

	err = s.startWokenRun(ctx, tx, agent, w)
	if invalid, ok := errors.AsType[*run.InvalidError](err); ok {
		incident.Kind = automation.WakeFailed
		incident.Text = fmt.Sprintf("%s could not be woken (%s): %s", agent.Name, w.reason, invalid.Message)
		return false, tx.AddIncident(ctx, incident, w.unpublishedIncident)
	}
	if err != nil {
		return false, err
	}
	return true, nil
}

// runExists reports whether a run with this id has been stored.
func runExists(ctx context.Context, tx runs.SpaceTx, runID string) (bool, error) {
	_, err := tx.Run(ctx, runID)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, nil
}

// startWokenRun builds the run that w describes, and queues it. It returns a run.InvalidError if the run may not start.
func (s *Service) startWokenRun(ctx context.Context, tx runs.SpaceTx, agent team.Agent, w wakeRequest) error {
	if agent.Retired {
		return run.Invalidf("it is no longer in the team")
	}
	payerStatus, err := runs.BudgetStatus(ctx, tx.Reader, w.origin.Ceiling.BudgetID)
	if err != nil {
		return err
	}
	if payerStatus == automation.Cancelled {
		return run.Invalidf("the goal or orchestration that would pay for the run was cancelled")
	}
	message := w.message
	if w.writtenByPerson {
		message, err = parseDelayedTask(tx.Workspace, message.Author, message.Text)
		if err != nil {
			return err
		}
	}

	r := runs.NewRun(w.runID, w.reason)
	r.Hops = w.origin.Hops
	r.Root = w.origin.Root
	r.Starter = w.parentWorkflowID
	caller := runs.Caller{
		Name:       message.Author,
		UserID:     w.origin.UserID,
		CoAuthor:   w.origin.CoAuthor,
		KeysOf:     w.origin.KeysOf,
		Unattended: true,
		Automatic:  true,
	}
	if err := s.runs.Configure(ctx, tx, &r, agent, w.request, caller); err != nil {
		return err
	}
	r.Terms.Ceiling = w.origin.Ceiling
	r.Terms.Absorb = w.mergeWorkOf
	return s.runs.Start(ctx, tx, &r, message, caller)
}

// enforceHopLimit refuses w if too many automatic runs have followed from one request of a person.
// It then records the incident, with a text that starts with refusal.
func enforceHopLimit(ctx context.Context, tx *store.Tx, w wakeRequest, incident automation.Incident, refusal string) (refused bool, err error) {
	woken, err := tx.CountAutomaticRuns(ctx, w.origin.Root)
	if err != nil {
		return false, err
	}
	if w.origin.Hops <= automation.MaxHops && woken < automation.MaxWakes {
		return false, nil
	}
	times := max(woken, w.origin.Hops-1)
	incident.Kind = automation.HopLimit
	incident.Text = fmt.Sprintf("%s: agents have woken each other %d times with no human between. Send a message to go on.", refusal, times)
	return true, tx.AddIncident(ctx, incident, w.unpublishedIncident)
}

// wakeMentioned starts a run for each other agent that a run's final reply mentions, with that reply as its task.
func (s *Service) wakeMentioned(ctx context.Context, tx runs.SpaceTx, r run.Run, reply string) error {
	agents, err := tx.Mentioned(ctx, reply)
	if err != nil {
		return err
	}
	for _, agent := range agents {
		if agent.ID == r.AgentID {
			continue
		}
		_, err := s.wake(ctx, tx, wakeRequest{
			runID:   run.DerivedID(r.ID, "mention", agent.ID),
			reason:  run.WakeUserMessage,
			agentID: agent.ID,
			origin:  r.Origin(),
			message: run.Message{Author: r.AgentName, FromAgent: true, Unlisted: true, Text: reply},
			request: run.Request{PipelineRunID: r.PipelineRunID},
		})
		if err != nil {
			return fmt.Errorf("wake %s, whom run %s mentions: %w", agent.Name, run.ShortID(r.ID), err)
		}
	}
	return nil
}

// wakeChecker starts a review of r by the space's checker, if the space has one and r is another agent's run.
func (s *Service) wakeChecker(ctx context.Context, tx runs.SpaceTx, r run.Run) error {
	checkerID := tx.Space.CheckerID
	if checkerID == "" || checkerID == r.AgentID {
		return nil
	}
	_, err := s.wake(ctx, tx, wakeRequest{
		runID:   run.DerivedID(r.ID, "check"),
		reason:  run.WakeFollowUp,
		agentID: checkerID,
		origin:  r.Origin(),
		message: run.Message{Author: "Dispatch", Unlisted: true, Text: prompt.Check(r.Log)},
		request: run.Request{Mode: run.Review, PipelineRunID: r.PipelineRunID},
	})
	if err != nil {
		return fmt.Errorf("wake the checker of run %s: %w", run.ShortID(r.ID), err)
	}
	return nil
}

// parseDelayedTask makes a message of a text that a follow-up or a trigger sends later.
// The text may invoke a skill. Any other slash command is refused.
func parseDelayedTask(workspace team.Workspace, author, text string) (run.Message, error) {
	message, command, err := runs.ReadMessage(workspace, author, text)
	if err != nil {
		return message, err
	}
	if !command.IsTask() {
		return message, run.Invalidf("/%s cannot be sent later: write the task in words, or name a skill", command.Kind)
	}
	return message, nil
}
