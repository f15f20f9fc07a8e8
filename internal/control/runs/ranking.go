package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// RankRuns ranks any runs. Each stands for its whole chain, and counts once however often that is named.
func RankRuns(ctx context.Context, db store.Reader, named []run.Run, by attempts.Measure) (attempts.Ranking, error) {
	var entries []attempts.Entry
	seen := map[string]bool{}
	for _, r := range named {
		if seen[r.ChainID] {
			continue
		}
		seen[r.ChainID] = true
		chain, err := db.Chain(ctx, r.ChainID)
		if err != nil {
			return attempts.Ranking{}, err
		}
		entries = append(entries, attempts.EntryOf(logsOf(chain), time.Now()))
	}
	return attempts.Rank(entries, by), nil
}

// RankSet ranks the candidates of an attempt set that a user may see. If there are none, the set is not found.
func RankSet(ctx context.Context, db store.Reader, userID string, set attempts.Set, by attempts.Measure) (attempts.Ranking, error) {
	firsts, err := visibleCandidates(ctx, db, userID, set)
	if err != nil {
		return attempts.Ranking{}, err
	}
	seesAll := len(firsts) == len(set.RunIDs)
	set.RunIDs = nil
	var entries []attempts.Entry
	var budget int64
	for _, first := range firsts {
		logs, err := candidateLogs(ctx, db, first)
		if err != nil {
			return attempts.Ranking{}, err
		}
		entries = append(entries, attempts.EntryOf(logs, time.Now()))
		set.RunIDs = append(set.RunIDs, first.ID)
		// A budget from the repo's file is known only to the runs that have been provisioned.
		budget = max(budget, first.Terms.Ceiling.AllowanceMicros)
	}

	ranking := attempts.Rank(entries, by)
	ranking.Set = &set
	ranking.BudgetMicros = budget
	if budget == 0 || !seesAll {
		return ranking, nil
	}
	// The budget also pays for the runs that the candidates cause, such as that of a teammate whom one mentions.
	// The candidates' own sum is the larger if one was retried with a budget of its own.
	fromBudget, err := db.BudgetSpent(ctx, set.ID)
	ranking.SpentMicros = max(ranking.SpentMicros, fromBudget)
	return ranking, err
}

// AwaitSet is RankSet, but first waits, for at most the given time, until all the candidates have ended.
func (s *Service) AwaitSet(ctx context.Context, userID string, set attempts.Set, by attempts.Measure, wait time.Duration) (attempts.Ranking, error) {
	ranking, err := RankSet(ctx, s.DB.Reader, userID, set, by)
	if err != nil || ranking.Done || wait <= 0 {
		return ranking, err
	}

	var topics []store.Topic
	for _, entry := range ranking.Entries {
		topics = append(topics, store.QueueTopic(entry.Run.SpaceID))
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	ended := func() (bool, error) {
		ranking, err = RankSet(ctx, s.DB.Reader, userID, set, by)
		return ranking.Done, err
	}
	if s.DB.Await(waiting, ended, topics...) == nil {
		return ranking, nil
	}
	return RankSet(ctx, s.DB.Reader, userID, set, by)
}

// ListSets ranks the newest attempt sets of a workspace that a user may see. If repo is set, it takes only those whose first repo is there.
func (s *Service) ListSets(ctx context.Context, workspaceID, userID, repo string, limit int) ([]attempts.Ranking, error) {
	sets, err := store.AttemptSets.List(ctx, s.DB.Reader, workspaceID)
	if err != nil {
		return nil, err
	}
	var rankings []attempts.Ranking
	for _, set := range sets {
		if len(rankings) == limit {
			break
		}
		if repo != "" && set.Repo != repo {
			continue
		}
		ranking, err := RankSet(ctx, s.DB.Reader, userID, set, attempts.Cost)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		rankings = append(rankings, ranking)
	}
	return rankings, nil
}

// visibleCandidates returns the first run of each candidate that a user may see, and store.ErrNotFound if there is none.
func visibleCandidates(ctx context.Context, db store.Reader, userID string, set attempts.Set) ([]run.Run, error) {
	var firsts []run.Run
	for _, id := range set.RunIDs {
		first, err := db.Run(ctx, id)
		if err != nil {
			return nil, fmt.Errorf("read a run of the attempt set: %w", err)
		}
		firsts = append(firsts, first)
	}
	visible, err := store.Visible(ctx, db.ViewOf(userID), firsts, func(r run.Run) store.Subject { return store.Subject{SpaceID: r.SpaceID} })
	if err != nil {
		return nil, err
	}
	if len(visible) == 0 {
		return nil, fmt.Errorf("attempt set %q: %w", run.ShortID(set.ID), store.ErrNotFound)
	}
	return visible, nil
}

// maxCandidateRuns bounds how many runs of a candidate's space, subagents included, are read.
const maxCandidateRuns = 10_000

// candidateLogs lists the runs that a candidate has had, in order: its first, and each that has recovered, retried or
// continued that. A new task in its space is none of them.
func candidateLogs(ctx context.Context, db store.Reader, first run.Run) ([]run.Log, error) {
	inSpace, err := db.Runs(ctx, store.RunFilter{SpaceID: first.SpaceID, Limit: maxCandidateRuns})
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(inSpace, func(r run.Run) bool { return r.Candidate == nil || r.Aside() })
	if len(own) == 0 { // The space has had so many runs since that they fill the list.
		own = []run.Run{first}
	}
	slices.SortFunc(own, func(a, b run.Run) int { return cmp.Or(cmp.Compare(a.Turn, b.Turn), cmp.Compare(a.Attempt, b.Attempt)) })
	return logsOf(own), nil
}

func logsOf(stored []run.Run) []run.Log {
	logs := make([]run.Log, len(stored))
	for i, r := range stored {
		logs[i] = r.Log
	}
	return logs
}
