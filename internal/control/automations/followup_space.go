package automations

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// wakeInNewSpace is wake in a new space, for which the locked one is the pattern.
func (s *Service) wakeInNewSpace(ctx context.Context, tx runs.SpaceTx, followUp automation.FollowUp, w wakeRequest) (started bool, err error) {
	space, err := addSpaceLike(ctx, tx, run.DerivedID(w.runID, "space"), followUp)
	if err != nil {
		return false, err
	}
	err = runs.LockSpace(ctx, tx.Tx, space.ID, func(tx runs.SpaceTx) (err error) {
		started, err = s.wake(ctx, tx, w)
		return err
	})
	return started, err
}

// addSpaceLike makes a space with the settings, the rules and the audience of the locked one, but none of its work or messages.
// It is named after that space, and the time at which the follow-up is due.
func addSpaceLike(ctx context.Context, tx runs.SpaceTx, id string, followUp automation.FollowUp) (run.Space, error) {
	pattern := tx.Space
	space := run.Space{
		ID:          id,
		WorkspaceID: pattern.WorkspaceID,
		Mode:        pattern.Mode,
		Repos:       atCurrentHeads(RequestWithReposOf(*pattern).Repos),
		AgentID:     pattern.AgentID,
		Choice:      pattern.Choice,
		CheckerID:   pattern.CheckerID,
		MakerID:     pattern.MakerID,
		Private:     pattern.Private,
		UpdatedAt:   time.Now().UTC(),
	}
	zone, err := loadZone(followUp.TimeZone)
	if err != nil {
		return space, err
	}
	name := pattern.Name + followUp.NextAt.In(zone).Format("-20060102-1504")
	for _, space.Name = range []string{name, name + "-" + id[:4], name + "-" + id} {
		// AddSpace stores nothing if the name is taken, so the space is read back to see whose it is.
		if err := tx.AddSpace(ctx, space); err != nil {
			return space, err
		}
		named, err := tx.FindSpace(ctx, space.WorkspaceID, space.Name)
		if err != nil {
			return space, fmt.Errorf("read the new space: %w", err)
		}
		if named.ID == id {
			break
		}
	}
	rules, err := tx.Rules(ctx, "", "", pattern.ID)
	if err != nil {
		return space, err
	}
	for _, rule := range rules {
		if err := tx.PutRule(ctx, id, rule); err != nil {
			return space, err
		}
	}
	return space, nil
}

// atCurrentHeads frees sources from the commits that they were pinned to. One that was a checkout's HEAD stays on the branch
// that this was, so that a schedule does not follow the user to whatever they have checked out since.
func atCurrentHeads(sources []run.Source) []run.Source {
	for i, source := range sources {
		if source.Ref == "HEAD" && source.Pin.Branch != "" {
			sources[i].Ref = source.Pin.Branch
		}
		sources[i].Pin = run.Pin{}
	}
	return sources
}
