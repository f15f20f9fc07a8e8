package pullrequests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Track has a workflow look after the pull request for a run's work. draft says which, and has a Round if there is work to push.
// If the space has such a pull request already, that one gets the work and the terms. So Track is safe to repeat.
//
// A draft with a WorkflowID belongs to that workflow, which a pipeline has started. Any other gets a new one.
func (s *Service) Track(ctx context.Context, draft pull.Record, from run.Run, caller runs.Caller) (pull.Record, error) {
	p := draft
	err := s.runs.InSpace(ctx, from.SpaceID, func(tx runs.SpaceTx) error {
		if tx.Space.Deleted {
			return run.Invalidf("the space %s is deleted, so no agent could go on there: get the work with `dispatch fetch`, and push it yourself", tx.Space.Name)
		}
		earlier, found, err := findInSpace(ctx, tx, draft)
		if err != nil {
			return err
		}
		if found {
			p = earlier
			if p.Review && p.Status == pull.Done {
				return nil
			}
			err = takeUp(ctx, tx, &p, draft, from)
		} else {
			err = add(ctx, tx, &p, from)
		}
		if err != nil {
			return err
		}
		if err := checkAlone(ctx, tx, p); err != nil {
			return err
		}
		p.Template = templateOf(from)
		runs.ActFor(&p.Template, runs.Caller{UserID: run.Origin{UserID: from.ActingUserID}.With(caller.UserID).UserID})
		if err := s.lendKeys(ctx, tx, &p, caller); err != nil {
			return err
		}
		return store.PullRequests.Put(ctx, tx.Tx, p)
	})
	return p, err
}

// lendKeys has the caller pay for the rounds from now on. They may have raised the budget, so nobody else's keys are kept.
func (s *Service) lendKeys(ctx context.Context, tx runs.SpaceTx, p *pull.Record, caller runs.Caller) error {
	if caller.UserID != p.PayerID {
		if err := tx.DeleteCallerKey(ctx, p.ID); err != nil {
			return err
		}
	}
	p.PayerID = caller.UserID
	if err := s.runs.Keys.Keep(ctx, tx.Tx, p.ID, caller.Keys, caller.KeysOf); err != nil {
		return fmt.Errorf("keep the caller's keys: %w", err)
	}
	return nil
}

// checkAlone refuses a second workflow for one pull request, since each would wake its own agent for every review and failure.
func checkAlone(ctx context.Context, tx runs.SpaceTx, p pull.Record) error {
	if p.Number == 0 || p.Review {
		return nil
	}
	active, err := store.PullRequests.Active(ctx, tx.Reader)
	if err != nil {
		return err
	}
	for _, other := range active {
		if other.ID != p.ID && other.Number == p.Number && other.Repeats(p.PullRequest) {
			return run.Invalidf("another space looks after pull request #%d already: end that first, with `dispatch pr stop %s`", p.Number, run.ShortID(other.ID))
		}
	}
	return nil
}

// findInSpace returns the record that a draft would repeat: one with its id, or one for the same worktree that may still be open.
func findInSpace(ctx context.Context, tx runs.SpaceTx, draft pull.Record) (pull.Record, bool, error) {
	records, err := store.PullRequests.Group(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return pull.Record{}, false, err
	}
	for _, p := range slices.Backward(records) {
		mayBeOpen := !p.Status.Ended() || p.Status == pull.Stopped
		sameWork := !p.Review && !draft.Review && (p.Tree == draft.Tree || p.Tree == "") && (draft.Number == 0 || draft.Number == p.Number)
		if mayBeOpen && sameWork {
			return p, true, nil
		}
		if p.ID == draft.ID && p.Status.Ended() && !p.Review {
			return p, false, run.Invalidf("that work has had its pull request, which is %s: %s", p.Status, p.URL)
		}
		if p.ID == draft.ID {
			return p, true, nil
		}
	}
	return pull.Record{}, false, nil
}

// add completes a new record in the locked space, and starts its workflow unless it has one.
func add(ctx context.Context, tx runs.SpaceTx, p *pull.Record, template run.Run) error {
	p.WorkspaceID = tx.Workspace.ID
	p.SpaceID = tx.Space.ID
	p.SpaceName = tx.Space.Name
	p.AgentName = template.AgentName
	p.RunID = template.ID
	p.Terms = p.Or(pull.Terms{})
	p.Status = pull.Working
	p.CreatedAt = time.Now().UTC()
	p.ChangedAt = p.CreatedAt
	if p.Branch == "" {
		p.Branch = pull.BranchName(tx.Space.Name, p.ID)
	}
	if p.WorkflowID != "" {
		return nil
	}
	return startWorkflow(ctx, tx.Tx, p)
}

// takeUp gives a locked record the work and the choices of a draft.
func takeUp(ctx context.Context, tx runs.SpaceTx, p *pull.Record, draft pull.Record, from run.Run) error {
	if from.Turn < p.Pushed.Turn {
		return run.Invalidf("the pull request has later work than that of run %s: name the space, %s, for its latest", run.ShortID(from.ID), p.SpaceName)
	}
	if draft.WorkflowID != "" && !p.Status.Ended() {
		return run.Invalidf("the workflow %s looks after that work's pull request already: wait for that one", p.WorkflowID)
	}
	if p.WatchID != "" && draft.UserID != run.Owner && draft.Terms != (pull.Terms{}) {
		return run.Invalidf("only the server's owner may change the terms of a watch's pull request: leave out the budget, the rounds and the merge")
	}
	if p.Round != nil && draft.Round != nil && !p.Status.Ended() {
		chains, err := RoundRuns(ctx, tx.Reader, *p.Round)
		if err != nil {
			return err
		}
		if last := chains[len(chains)-1]; !last.Closed() && last.ChainID != from.ChainID {
			return run.Invalidf("the agent is at work on that pull request, in run %s, whose work is pushed when it ends: wait for that", run.ShortID(last.ID))
		}
	}
	p.Version++
	p.Terms = draft.Or(p.Terms)
	p.UserID = draft.UserID
	// An agent may have named any branch as the head. Only a person can grant pushes to that.
	if draft.Granted && (!draft.AskedByAgent || !p.Adopted) {
		p.Granted = true
	}
	p.AskedByAgent = p.AskedByAgent || draft.AskedByAgent
	p.Approved = draft.Approved
	p.Refusal = ""
	p.Problem = ""
	if p.Number == 0 {
		p.Title = cmp.Or(draft.Title, p.Title)
		p.Base = cmp.Or(draft.Base, p.Base)
		p.Draft = draft.Draft
	}
	if draft.Round != nil {
		round := *draft.Round
		if p.Round != nil {
			round = carryOver(round, *p.Round)
			round.TakenIn = p.Round.TakenIn
		}
		p.Round = &round
		p.RunID = from.ID
	}
	return restart(ctx, tx, p, draft.WorkflowID)
}

// restart sets a locked record to work. If it had been stopped it gets a new workflow, which is the given one if that is set.
func restart(ctx context.Context, tx runs.SpaceTx, p *pull.Record, workflowID string) error {
	stopped := p.Status.Ended()
	if err := setStatus(ctx, tx, p, pull.Working, ""); err != nil {
		return err
	}
	switch {
	case !stopped:
		return look(ctx, tx.Tx, *p)
	case workflowID != "":
		p.WorkflowID = workflowID
		return nil
	}
	return startWorkflow(ctx, tx.Tx, p)
}

// templateOf returns the run of which the rounds are copies: one with the agent, the model and the sandbox of r, but none of its task.
func templateOf(r run.Run) run.Run {
	template := runs.Successor(r, r.ID)
	template.TicketID = ""
	template.Attachments = nil
	template.Terms.OutputSchema = nil
	template.Terms.Absorb = nil
	template.Terms.Pipeline = false
	return template
}

// Task is work that begins in a new space, and leads to a pull request or a review.
type Task struct {
	// Draft is as for Track, with the Round that the task is.
	Draft   pull.Record
	Request run.Request
	Caller  runs.Caller
	// Event is the key of the event in the watched repo that asks for the task, if one does. That of a comment is as in a record's Handled.
	Event string
}

// Begin makes a task's space, its record and its first run. It does nothing if that has been done before, or if the
// issue or pull request of a watch's event is being looked after already.
func (s *Service) Begin(ctx context.Context, task Task) error {
	if err := task.Request.Validate(); err != nil {
		return err
	}
	return s.db.Write(ctx, func(tx *store.Tx) error {
		due, err := claim(ctx, tx, task)
		if err != nil || !due {
			return err
		}
		space, err := runs.FindOrAddSpace(ctx, tx, task.Request, runs.SpaceUser{ID: task.Caller.UserID})
		if err != nil {
			return err
		}
		return runs.LockSpace(ctx, tx, space.ID, func(tx runs.SpaceTx) error { return s.beginInSpace(ctx, tx, task) })
	})
}

// claim reports whether a task is yet to be begun, and records its event as dealt with.
func claim(ctx context.Context, tx *store.Tx, task Task) (bool, error) {
	draft := task.Draft
	if task.Event == "" {
		_, err := store.PullRequests.Get(ctx, tx.Reader, draft.ID)
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return false, err
	}
	// The watch's lock keeps two events on one issue, which different hosts may see at once, from starting two tasks.
	if _, err := store.Watches.Lock(ctx, tx, draft.WatchID); err != nil {
		return false, err
	}
	added, err := tx.AddWatchEvent(ctx, draft.WatchID, task.Event)
	if err != nil || !added {
		return false, err
	}
	records, err := store.PullRequests.List(ctx, tx.Reader, draft.WorkspaceID)
	if err != nil {
		return false, err
	}
	for _, p := range records {
		if !p.Repeats(draft.PullRequest) {
			continue
		}
		if taken, err := handTo(ctx, tx, p, task.Event); err != nil || taken {
			return false, err
		}
	}
	return true, nil
}

// handTo reports whether an earlier task for the same job deals with an event, or has done so.
func handTo(ctx context.Context, tx *store.Tx, p pull.Record, event string) (taken bool, err error) {
	if p.Status.Ended() {
		return slices.Contains(p.Handled, event), nil
	}
	err = runs.LockSpace(ctx, tx, p.SpaceID, func(tx runs.SpaceTx) error {
		locked, err := store.PullRequests.Lock(ctx, tx.Tx, p.ID)
		if err != nil {
			return err
		}
		taken = !locked.Status.Ended() || slices.Contains(locked.Handled, event)
		switch {
		case locked.Review && locked.Status == pull.Stuck:
			// A review reads no comments, so the new request takes its place.
			taken = false
			err = stop(ctx, tx, &locked, "Another review was asked for.")
		case locked.Number == 0 && !locked.Status.Ended():
			// Its workflow may be about to end it. This drops that decision, so that the issue is read again first.
			locked.Version++
			err = look(ctx, tx.Tx, locked)
		}
		if err != nil {
			return err
		}
		return store.PullRequests.Put(ctx, tx.Tx, locked)
	})
	return taken, err
}

func (s *Service) beginInSpace(ctx context.Context, tx runs.SpaceTx, task Task) error {
	p := task.Draft
	tx.Space.Mode = cmp.Or(task.Request.Mode, tx.Space.Mode)
	agents, err := tx.Addressees(ctx, run.Request{Agent: task.Request.Agent})
	if err != nil {
		return err
	}
	configured := runs.NewRun(p.ID, run.WakeAssignment)
	if err := s.runs.Configure(ctx, tx, &configured, agents[0], task.Request, task.Caller); err != nil {
		return err
	}
	p.Template = templateOf(configured)
	if err := add(ctx, tx, &p, p.Template); err != nil {
		return err
	}
	message := run.Message{Author: task.Caller.Name, Text: task.Request.Prompt}
	if err := tx.Attach(ctx, &message, task.Request.Attachments); err != nil {
		return err
	}
	if err := s.startRound(ctx, tx, &p, *p.Round, message); err != nil {
		return err
	}
	return store.PullRequests.Put(ctx, tx.Tx, p)
}
