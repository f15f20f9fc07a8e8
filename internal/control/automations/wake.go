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

// wake is a run that no person asks for at this moment.
type wake struct {
	// id follows from the cause, so that one cause wakes an agent once.
	id      string
	reason  run.WakeReason
	agentID string
	message run.Message
	request run.Request
	origin  run.Origin
	// absorb are the runs whose work the space must hold, and starter the workflow that starts the run, if one does.
	absorb  []string
	starter string
	// typed says that a person wrote the message, so that it may call for a skill.
	typed bool
	// quiet keeps an incident out of the feed.
	quiet bool
}

// wake starts the run in the locked space. One that cannot start is an incident, and no error: nobody is there to be told.
// started is false then.
func (s *Service) wake(ctx context.Context, tx runs.SpaceTx, w wake) (started bool, err error) {
	if _, err := tx.Run(ctx, w.id); !errors.Is(err, store.ErrNotFound) {
		return err == nil, err
	}
	agent, err := tx.Agent(ctx, tx.Workspace.ID, w.agentID)
	if err != nil {
		return false, err
	}
	incident := automation.Incident{ID: w.id, WorkspaceID: tx.Workspace.ID, AgentName: agent.Name, RunID: w.origin.RunID, ActingUserID: w.origin.UserID}
	who := fmt.Sprintf("%s was not woken (%s) in the space %s", agent.Name, w.reason, tx.Space.Name)
	if stopped, err := stopAtHopLimit(ctx, tx.Tx, w, incident, who); err != nil || stopped {
		return false, err
	}
	err = s.rouse(ctx, tx, agent, w)
	if invalid, ok := errors.AsType[*run.InvalidError](err); ok {
		incident.Kind, incident.Text = automation.WakeFailed, fmt.Sprintf("%s could not be woken (%s): %s", agent.Name, w.reason, invalid.Message)
		return false, tx.AddIncident(ctx, incident, w.quiet)
	}
	return err == nil, err
}

// rouse makes the run of a wake.
func (s *Service) rouse(ctx context.Context, tx runs.SpaceTx, agent team.Agent, w wake) (err error) {
	if agent.Retired {
		return run.Invalidf("it is no longer in the team")
	}
	status, err := runs.BudgetStatus(ctx, tx.Reader, w.origin.Ceiling.BudgetID)
	if err != nil {
		return err
	}
	if status == automation.Cancelled {
		return run.Invalidf("the goal or orchestration that would pay for the run was cancelled")
	}
	if w.typed {
		if w.message, err = readTask(tx.Workspace, w.message.Author, w.message.Text); err != nil {
			return err
		}
	}
	r := runs.NewRun(w.id, w.reason)
	r.Hops, r.Root, r.Starter = w.origin.Hops, w.origin.Root, w.starter
	caller := runs.Caller{Name: w.message.Author, UserID: w.origin.UserID, CoAuthor: w.origin.CoAuthor, KeysOf: w.origin.KeysOf, Unattended: true, Automatic: true}
	if err := s.runs.Configure(ctx, tx, &r, agent, w.request, caller); err != nil {
		return err
	}
	r.Terms.Ceiling, r.Terms.Absorb = w.origin.Ceiling, w.absorb
	return s.runs.Start(ctx, tx, &r, w.message, caller)
}

// stopAtHopLimit records the incident if w is one automatic wake too many. Its text starts with what did not happen.
func stopAtHopLimit(ctx context.Context, tx *store.Tx, w wake, incident automation.Incident, refused string) (stopped bool, err error) {
	woken, err := tx.Woken(ctx, w.origin.Root)
	if err != nil || (w.origin.Hops <= automation.MaxHops && woken < automation.MaxWakes) {
		return false, err
	}
	incident.Kind = automation.HopLimit
	incident.Text = fmt.Sprintf("%s: agents have woken each other %d times with no human between. Send a message to go on.", refused, max(woken, w.origin.Hops-1))
	return true, tx.AddIncident(ctx, incident, w.quiet)
}

// wakeMentioned hands a run's last words to the other agents that they mention.
func (s *Service) wakeMentioned(ctx context.Context, tx runs.SpaceTx, r run.Run, lastWords string) error {
	agents, err := tx.Mentioned(ctx, lastWords)
	for _, agent := range agents {
		if err == nil && agent.ID != r.AgentID {
			_, err = s.wake(ctx, tx, wake{
				id: run.DerivedID(r.ID, "mention", agent.ID), reason: run.WakeUserMessage, agentID: agent.ID, origin: r.Origin(),
				message: run.Message{Author: r.AgentName, FromAgent: true, Unlisted: true, Text: lastWords},
				request: run.Request{PipelineRunID: r.PipelineRunID},
			})
		}
	}
	return err
}

// wakeChecker has the space's checker, if it has one, review another agent's run.
func (s *Service) wakeChecker(ctx context.Context, tx runs.SpaceTx, r run.Run) error {
	if tx.Space.CheckerID == "" || tx.Space.CheckerID == r.AgentID {
		return nil
	}
	_, err := s.wake(ctx, tx, wake{
		id: run.DerivedID(r.ID, "check"), reason: run.WakeFollowUp, agentID: tx.Space.CheckerID, origin: r.Origin(),
		message: run.Message{Author: "Dispatch", Unlisted: true, Text: prompt.Check(r.Log)},
		request: run.Request{Mode: run.Review, PipelineRunID: r.PipelineRunID},
	})
	return err
}

// readTask is readMessage for a text that is sent later, by a follow-up or a trigger. Of the commands, it may only call for a skill.
func readTask(workspace team.Workspace, author, text string) (run.Message, error) {
	m, d, err := runs.ReadMessage(workspace, author, text)
	if err == nil && !d.IsTask() {
		err = run.Invalidf("/%s cannot be sent later: write the task in words, or name a skill", d.Kind)
	}
	return m, err
}
