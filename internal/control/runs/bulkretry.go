package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// MaxReplays bounds the failed runs that one bulk retry looks at.
const MaxReplays = 10_000

// FailedRuns lists the failed runs that match a filter, for RetryFailed.
func (s *Service) FailedRuns(ctx context.Context, filter store.RunFilter) ([]run.Run, error) {
	filter.Status = run.Errored
	filter.Limit = MaxReplays + 1
	failed, err := s.DB.Runs(ctx, filter)
	if err != nil {
		return nil, fmt.Errorf("list the failed runs: %w", err)
	}
	if len(failed) > MaxReplays {
		return nil, run.Invalidf("more than %d failed runs match: narrow them with --since, --family or --agent", MaxReplays)
	}
	return failed, nil
}

// NamedRuns reads a workspace's runs by their ids or id prefixes, for RetryFailed. A run that is hidden from the
// view counts as not found.
func (s *Service) NamedRuns(ctx context.Context, view store.View, workspaceID string, ids []string) ([]run.Run, error) {
	if len(ids) > MaxReplays {
		return nil, run.Invalidf("name at most %d runs at a time", MaxReplays)
	}
	runs := make([]run.Run, len(ids))
	for i, id := range ids {
		r, err := s.DB.FindRun(ctx, id)
		if err == nil {
			err = view.Require(ctx, store.Subject{SpaceID: r.SpaceID}, "run", id)
		}
		if errors.Is(err, store.ErrNotFound) || (err == nil && r.WorkspaceID != workspaceID) {
			return nil, run.Invalidf("this workspace has no run %.40q, so nothing was retried: check the id and --workspace", id)
		}
		if err != nil {
			return nil, err
		}
		runs[i] = r
	}
	return runs, nil
}

// BulkOptions say how RetryFailed goes about it.
type BulkOptions struct {
	// Pace is the time between the starts of two retries.
	Pace   time.Duration
	DryRun bool
	Limits run.RetryLimits
}

// RetryFailed retries each of the runs that still needs it, oldest first, and reports what it did about each.
// The retries start at intervals of the pace. RetryFailed does not wait for that: each new run has a durable timer.
func (s *Service) RetryFailed(ctx context.Context, runs []run.Run, opts BulkOptions, caller Caller) ([]run.Replay, error) {
	if err := s.checkRetryLimits(opts.Limits, caller); err != nil {
		return nil, err
	}
	runs = slices.SortedFunc(slices.Values(runs), func(a, b run.Run) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	runs = slices.CompactFunc(runs, func(a, b run.Run) bool { return a.ID == b.ID })

	replays := []run.Replay{}
	histories := map[string]*spaceHistory{}
	notBefore := time.Now()
	for _, r := range runs {
		if histories[r.SpaceID] == nil {
			history, err := s.historySince(ctx, r)
			if err != nil {
				return replays, err
			}
			histories[r.SpaceID] = history
		}
		skipped, err := s.skipReason(ctx, r, histories[r.SpaceID])
		if err != nil {
			return replays, fmt.Errorf("check whether run %s needs a retry: %w", run.ShortID(r.ID), err)
		}
		replay := run.Replay{Run: r.Log, Skipped: skipped}
		if skipped == "" && !opts.DryRun {
			next, err := s.Retry(ctx, r, RetryOptions{Limits: opts.Limits, NotBefore: notBefore}, caller)
			invalid, refused := errors.AsType[*run.InvalidError](err)
			switch {
			case refused:
				replay.Skipped = invalid.Message
			case err != nil:
				return replays, fmt.Errorf("retry run %s: %w", run.ShortID(r.ID), err)
			default:
				replay.NewRunID = next.ID
				notBefore = notBefore.Add(opts.Pace)
			}
		}
		replays = append(replays, replay)
	}
	return replays, nil
}

// spaceHistory is a space and its recent runs, as they were before the bulk retry added any.
type spaceHistory struct {
	space run.Space
	// runs are oldest first, without subagents and compactions.
	runs []run.Run
	// askedAt maps a run's id to the turn in which its task was first asked for. For a retry or a recovery, that is
	// the turn of the run that it repeats.
	askedAt map[string]int64
}

// historySince reads the history of a run's space, from that run on.
func (s *Service) historySince(ctx context.Context, first run.Run) (*spaceHistory, error) {
	space, err := s.DB.Space(ctx, first.SpaceID)
	if err != nil {
		return nil, err
	}
	runs, err := s.DB.Runs(ctx, store.RunFilter{SpaceID: space.ID, Since: first.CreatedAt, Limit: math.MaxInt32})
	if err != nil {
		return nil, fmt.Errorf("list the runs of the space %s: %w", space.Name, err)
	}
	history := &spaceHistory{space: space, runs: slices.DeleteFunc(runs, run.Run.Aside), askedAt: map[string]int64{}}
	slices.Reverse(history.runs)
	for _, r := range history.runs {
		history.askedAt[r.ID] = r.Turn
		if r.ParentRunID != "" {
			// If the repeated run is older than this history, the result is zero, which is before every turn.
			history.askedAt[r.ID] = history.askedAt[r.ParentRunID]
		}
	}
	return history, nil
}

// skipReason says why a bulk retry leaves a run alone. It is empty for a run to retry.
func (s *Service) skipReason(ctx context.Context, r run.Run, history *spaceHistory) (string, error) {
	switch {
	case r.Status != run.Errored:
		return "it has not failed", nil
	case r.StoppedBy != "":
		return "stopped by " + r.StoppedBy, nil
	case r.Subagent():
		return "a subagent of " + run.ShortID(r.SpawnedBy), nil
	case r.GoalID != "":
		return "a segment of goal " + run.ShortID(r.GoalID), nil
	case r.NextRunID != "":
		return "recovered as " + run.ShortID(r.NextRunID), nil
	case r.RetriedAs != "":
		return "already retried as " + run.ShortID(r.RetriedAs), nil
	case history.space.Deleted:
		return "its space was deleted", nil
	}
	status, err := BudgetStatus(ctx, s.DB.Reader, r.Terms.Ceiling.BudgetID)
	if err != nil {
		return "", err
	}
	if status == automation.Cancelled {
		return "its goal or orchestration was cancelled", nil
	}
	if r.TicketID != "" {
		ticket, err := store.Tickets.Get(ctx, s.DB.Reader, r.TicketID)
		switch {
		case errors.Is(err, store.ErrNotFound):
			// The id refers to a ticket in another system, of which nothing is known.
		case err != nil:
			return "", err
		case ticket.WorkspaceID == r.WorkspaceID && (ticket.Status == automation.TicketCancelled || ticket.Delivered):
			return "its ticket is " + string(ticket.Status), nil
		}
	}
	return s.superseded(ctx, r, history)
}

// superseded returns a reason to skip r if a run that was asked for later in the same space has delivered, or has
// the same task. Otherwise it returns "".
func (s *Service) superseded(ctx context.Context, r run.Run, history *spaceHistory) (string, error) {
	for _, later := range slices.Backward(history.runs) {
		if later.CreatedAt.Before(r.CreatedAt) {
			break
		}
		if history.askedAt[later.ID] <= history.askedAt[r.ID] {
			continue
		}
		// A plan or a review does not do the work of a run in another mode.
		if later.Delivered && (later.Mode == r.Mode || !later.ReadOnly()) {
			return "superseded by " + run.ShortID(later.ID) + ", which delivered later in its space", nil
		}
		same, err := s.sameTask(ctx, r, later)
		if err != nil {
			return "", err
		}
		if same {
			return "superseded by " + run.ShortID(later.ID) + ", which has the same task", nil
		}
	}
	return "", nil
}

// sameTask reports whether two runs were given the same job.
func (s *Service) sameTask(ctx context.Context, a, b run.Run) (bool, error) {
	if a.Task != b.Task || a.Mode != b.Mode {
		return false, nil
	}
	first, err := s.DB.Message(ctx, a.MessageID)
	if err != nil {
		return false, err
	}
	second, err := s.DB.Message(ctx, b.MessageID)
	if err != nil {
		return false, err
	}
	// The same text for two agents is two jobs, as when a message mentions both. The exception is a ticket that
	// has been assigned to another agent.
	sameWorker := a.AgentID == b.AgentID || (a.TicketID != "" && a.TicketID == b.TicketID)
	return sameWorker && first.Text == second.Text, nil
}
