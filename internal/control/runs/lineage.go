package runs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Lineage lists all the runs that are related to a run as attempts, retries or subagents. Each comes after the one
// that it came from.
func (s *Service) Lineage(ctx context.Context, r run.Run) ([]run.Log, error) {
	r, err := s.firstOfLineage(ctx, r)
	if err != nil {
		return nil, err
	}
	var lineage []run.Log
	for {
		lineage, err = s.appendWithSubagents(ctx, lineage, r)
		if err != nil {
			return nil, err
		}
		nextID := cmp.Or(r.NextRunID, r.RetriedAs)
		if nextID == "" {
			return lineage, nil
		}
		r, err = s.DB.Run(ctx, nextID)
		if err != nil {
			return nil, err
		}
	}
}

// firstOfLineage follows a run's parents and earlier attempts back to the run that came from no other.
func (s *Service) firstOfLineage(ctx context.Context, r run.Run) (run.Run, error) {
	for {
		earlierID := cmp.Or(r.SpawnedBy, r.ParentRunID)
		if earlierID == "" {
			return r, nil
		}
		var err error
		r, err = s.DB.Run(ctx, earlierID)
		if err != nil {
			return r, err
		}
	}
}

// appendWithSubagents appends a run, and then all the subagents below it, depth first.
func (s *Service) appendWithSubagents(ctx context.Context, lineage []run.Log, r run.Run) ([]run.Log, error) {
	lineage = append(lineage, r.Log)
	subagents, err := s.DB.Subagents(ctx, r.ID)
	if err != nil {
		return nil, fmt.Errorf("list the subagents of run %s: %w", run.ShortID(r.ID), err)
	}
	for _, subagent := range subagents {
		lineage, err = s.appendWithSubagents(ctx, lineage, subagent)
		if err != nil {
			return nil, err
		}
	}
	return s.appendForks(ctx, lineage, r)
}

// appendForks adds the lineages of a run's forks and replays. It leaves out those that fewer people may see than the run.
func (s *Service) appendForks(ctx context.Context, lineage []run.Log, r run.Run) ([]run.Log, error) {
	forks, err := s.DB.Forks(ctx, r.ID)
	if err != nil || len(forks) == 0 {
		return lineage, err
	}
	own, err := s.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return nil, err
	}
	for _, fork := range forks {
		space, err := s.DB.Space(ctx, fork.SpaceID)
		if err != nil {
			return nil, err
		}
		if space.Private && !own.Private {
			continue
		}
		more, err := s.Lineage(ctx, fork)
		if err != nil {
			return nil, err
		}
		lineage = append(lineage, more...)
	}
	return lineage, nil
}
