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
	filter.Status, filter.Limit = run.Errored, MaxReplays+1
	failed, err := s.DB.Runs(ctx, filter)
	if err != nil {
		return nil, fmt.Errorf("list the failed runs: %w", err)
	}
	if len(failed) > MaxReplays {
		return nil, run.Invalidf("more than %d failed runs match: narrow them with --since, --family or --agent", MaxReplays)
	}
	return failed, nil
}

// NamedRuns reads a workspace's runs by their ids, or the starts of them, for RetryFailed. A run outside the view is not found.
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

// RetryFailed retries those of the runs that still need it, once each and oldest first, each one pace after the one before.
// The pace is kept by the new runs' own durable timers.
func (s *Service) RetryFailed(ctx context.Context, runs []run.Run, pace time.Duration, dryRun bool, caller Caller) ([]run.Replay, error) {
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
		if skipped == "" && !dryRun {
			next, err := s.Retry(ctx, r, "", notBefore, caller)
			invalid, refused := errors.AsType[*run.InvalidError](err)
			switch {
			case refused:
				replay.Skipped = invalid.Message
			case err != nil:
				return replays, fmt.Errorf("retry run %s: %w", run.ShortID(r.ID), err)
			default:
				replay.NewRunID = next.ID
				notBefore = notBefore.Add(pace)
			}
		}
		replays = append(replays, replay)
	}
	return replays, nil
}

// spaceHistory is a space with its runs from some moment on, as they stood before a bulk retry added any.
type spaceHistory struct {
	space run.Space
	// runs are oldest first, without subagents and compactions.
	runs []run.Run
	// askedAt is the turn in which each run's task was first asked for. A retry has that of the run which it repeats.
	askedAt map[string]int64
}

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
			history.askedAt[r.ID] = history.askedAt[r.ParentRunID] // zero if that is older than this history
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
		case errors.Is(err, store.ErrNotFound): // a ticket of another system
		case err != nil:
			return "", err
		case ticket.WorkspaceID == r.WorkspaceID && (ticket.Status == automation.TicketCancelled || ticket.Delivered):
			return "its ticket is " + string(ticket.Status), nil
		}
	}
	return s.superseded(ctx, r, history)
}

// superseded names a run that was asked for after r in its space, and has delivered or has the same task. It is empty if there is none.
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
	// A message that mentions several agents is a task for each. A ticket's task passes to its new assignee.
	sameWorker := a.AgentID == b.AgentID || (a.TicketID != "" && a.TicketID == b.TicketID)
	return sameWorker && first.Text == second.Text, nil
}
