// Package pullrequests makes every change to the records of pull requests and watches, each in one transaction.
// It never calls a forge: the package host/pulls does that, and decides which change is due.
package pullrequests

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ErrChanged means that a person has changed a record since it was read, so that a decision must be made again.
var ErrChanged = errors.New("the pull request was changed meanwhile")

// Service changes pull requests and watches.
type Service struct {
	runs *runs.Service
	db   *store.Store
}

// New returns a service that makes its runs through r.
func New(r *runs.Service) *Service { return &Service{runs: r, db: r.DB} }

// Get reads a record, with its spend up to date.
func (s *Service) Get(ctx context.Context, id string) (pull.Record, error) {
	p, err := store.PullRequests.Get(ctx, s.db.Reader, id)
	if err != nil {
		return p, err
	}
	p.SpentMicros, err = s.db.BudgetSpent(ctx, id)
	return p, err
}

// List returns the pull requests of a workspace that a view sees, newest first.
func (s *Service) List(ctx context.Context, view store.View, workspaceID string) ([]pull.PullRequest, error) {
	records, err := store.PullRequests.ListVisible(ctx, view, workspaceID)
	if err != nil {
		return nil, err
	}
	var listed []pull.PullRequest
	for _, p := range records {
		// At any other time the stored spend is up to date.
		if p.Round != nil {
			if p.SpentMicros, err = s.db.BudgetSpent(ctx, p.ID); err != nil {
				return nil, err
			}
		}
		listed = append(listed, p.PullRequest)
	}
	return listed, nil
}

// change calls apply with a record and its space locked, stores the record, and puts the result in p.
func (s *Service) change(ctx context.Context, p *pull.Record, apply func(runs.SpaceTx, *pull.Record) error) error {
	var locked pull.Record
	err := s.runs.InSpace(ctx, p.SpaceID, func(tx runs.SpaceTx) (err error) {
		if locked, err = store.PullRequests.Lock(ctx, tx.Tx, p.ID); err != nil {
			return err
		}
		if locked.SpentMicros, err = tx.BudgetSpent(ctx, p.ID); err != nil {
			return err
		}
		if err := apply(tx, &locked); err != nil {
			return err
		}
		return store.PullRequests.Put(ctx, tx.Tx, locked)
	})
	if err == nil {
		*p = locked
	}
	return err
}

// decide is change for a decision of the workflow. It fails with ErrChanged if p is out of date.
func (s *Service) decide(ctx context.Context, p *pull.Record, apply func(runs.SpaceTx, *pull.Record) error) error {
	return s.change(ctx, p, func(tx runs.SpaceTx, locked *pull.Record) error {
		if locked.Version != p.Version || locked.Status.Ended() {
			return ErrChanged
		}
		return apply(tx, locked)
	})
}

// Update stores a decision of the workflow. It fails with ErrChanged if p is out of date.
func (s *Service) Update(ctx context.Context, p *pull.Record, apply func(*pull.Record)) error {
	return s.decide(ctx, p, func(_ runs.SpaceTx, locked *pull.Record) error {
		apply(locked)
		return nil
	})
}

// Note stores a fact, such as a push, which holds whatever a person has changed meanwhile. If they have, it then returns ErrChanged.
func (s *Service) Note(ctx context.Context, p *pull.Record, apply func(*pull.Record)) error {
	version := p.Version
	err := s.change(ctx, p, func(_ runs.SpaceTx, locked *pull.Record) error {
		apply(locked)
		return nil
	})
	if err == nil && p.Version != version {
		return ErrChanged
	}
	return err
}

// SetStatus stores how a pull request stands, unless it stands so already. It fails with ErrChanged if p is out of date.
func (s *Service) SetStatus(ctx context.Context, p *pull.Record, status pull.Status, reason string) error {
	if p.Status == status && p.Reason == run.Headline(reason, maxReason) {
		return nil
	}
	return s.decide(ctx, p, func(tx runs.SpaceTx, locked *pull.Record) error { return setStatus(ctx, tx, locked, status, reason) })
}

const maxReason = 600

// announcements has the domain event for each status that people are told of.
var announcements = map[pull.Status]automation.DomainEventType{
	pull.Ready:  automation.PullRequestReady,
	pull.Stuck:  automation.PullRequestStuck,
	pull.Merged: automation.PullRequestMerged,
}

// setStatus changes the status of a locked record, which the caller then stores. A final status stops its run, and forgets its keys.
func setStatus(ctx context.Context, tx runs.SpaceTx, p *pull.Record, status pull.Status, reason string) error {
	if p.Status != status {
		p.ChangedAt = time.Now().UTC()
	}
	p.Status = status
	p.Reason = run.Headline(reason, maxReason)
	announce(tx, p)
	if !status.Ended() {
		return nil
	}
	p.Problem = ""
	if p.Round != nil && !p.Round.Exact && p.Rounds > 0 {
		chains, err := RoundRuns(ctx, tx.Reader, *p.Round)
		if err != nil {
			return err
		}
		if err := tx.StopChain(ctx, chains[len(chains)-1].ChainID, "the end of its pull request"); err != nil {
			return err
		}
	}
	return tx.DeleteCallerKey(ctx, p.ID)
}

// announce publishes the domain event of a record's status, once for each commit and round.
func announce(tx runs.SpaceTx, p *pull.Record) {
	kind, announced := announcements[p.Status]
	key := fmt.Sprint(p.Status, " ", p.Head, " ", p.Rounds, " ", p.Version)
	if !announced || p.Announced == key {
		return
	}
	p.Announced = key
	tx.Publish(automation.DomainEvent{
		Type:           kind,
		WorkspaceID:    p.WorkspaceID,
		AgentName:      p.AgentName,
		SpaceID:        p.SpaceID,
		RunID:          p.RunID,
		ActingUserID:   p.Template.ActingUserID,
		PullRequestID:  p.ID,
		PullRequestURL: p.URL,
		Text:           run.Headline(fmt.Sprintf("%s (%s): %s", run.Headline(p.Title, 80), p.Repo, p.Reason), 300),
	})
}

// Look has the workflows of the given pull requests read the forge again.
func (s *Service) Look(ctx context.Context, records ...pull.Record) error {
	if len(records) == 0 {
		return nil
	}
	return s.db.Write(ctx, func(tx *store.Tx) error {
		for _, p := range records {
			if err := look(ctx, tx, p); err != nil {
				return err
			}
		}
		return nil
	})
}

func look(ctx context.Context, tx *store.Tx, p pull.Record) error {
	return tx.Enqueue(ctx, store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: p.WorkflowID, Name: contract.SignalLook})
}

// startWorkflow gives a record a new workflow, whose start it puts in the outbox.
func startWorkflow(ctx context.Context, tx *store.Tx, p *pull.Record) error {
	p.WorkflowID = fmt.Sprintf("pull-request-%s-%d", p.ID, p.Version)
	start := store.OutboxMessage{Kind: store.StartWorkflow, Name: contract.PullRequestWorkflow, WorkflowID: p.WorkflowID, Summary: contract.Summary(p.Repo + ": " + p.Title)}
	return store.EnqueueWithInput(ctx, tx, start, contract.PullRequestInput{ID: p.ID})
}
