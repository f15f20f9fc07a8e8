package janitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
)

// parkingInterval is how often the janitor looks for spaces to park. A look that finds none reads no file and no row.
const parkingInterval = 2 * time.Second

// startParking parks idle spaces until ctx ends or stop is called.
func (j Janitor) startParking(ctx context.Context) (stop func()) {
	return background.Loop{Name: "parking idle spaces", FirstDelay: parkingInterval, Interval: parkingInterval, Step: j.parkIdleSpaces}.Start(ctx)
}

func (j Janitor) parkIdleSpaces(ctx context.Context) error {
	var failures []error
	for _, id := range j.Trees.DueForParking() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// A folder whose space this database does not know is left alone.
		if err := j.park(ctx, id); err != nil && !errors.Is(err, store.ErrNotFound) {
			failures = append(failures, fmt.Errorf("space %s: %w", id, err))
		}
	}
	return errors.Join(failures...)
}

// park saves a space, and then parks it. A space whose save fails or leaves something out stays whole, for a person to look at.
func (j Janitor) park(ctx context.Context, spaceID string) error {
	idle := func() (bool, error) { return j.Runs.IdleHere(ctx, spaceID) }
	saved := func() (bool, error) {
		if ok, err := idle(); !ok || err != nil {
			return false, err
		}
		err := j.Save(ctx, spaceID)
		if err != nil {
			slog.Debug("a space is not parked, since not all of it can be saved", "space", spaceID, "error", err)
		}
		return err == nil, nil
	}
	return j.Trees.Park(ctx, spaceID, saved, idle)
}
