package ledger

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// earlierSpend is what a workspace spent in this month before today. It is kept so that a model call need only add up one day's.
type earlierSpend struct {
	mu     sync.Mutex
	today  time.Time
	micros int64
}

// checkMonthlyCeiling cuts the run off, and returns the failure, if its workspace has spent its monthly ceiling.
func (l *Ledger) checkMonthlyCeiling(ctx context.Context) error {
	workspace, err := l.db.Workspace(ctx, l.run.WorkspaceID)
	if err != nil {
		return fmt.Errorf("read the workspace: %w", err)
	}
	if workspace.MonthlyCents == 0 {
		return nil
	}
	spent, err := l.monthSpent(ctx, time.Now())
	if err != nil {
		return err
	}
	if failure := workspace.Standing(spent).CeilingReached(workspace); failure != nil {
		return l.refuse(ctx, failure)
	}
	return nil
}

func (l *Ledger) monthSpent(ctx context.Context, now time.Time) (int64, error) {
	const day = 24 * time.Hour
	today := now.UTC().Truncate(day)

	l.earlier.mu.Lock()
	defer l.earlier.mu.Unlock()
	if !l.earlier.today.Equal(today) {
		micros, err := l.db.WorkspaceSpent(ctx, l.run.WorkspaceID, startOfMonth(today), today.Add(-day))
		if err != nil {
			return 0, err
		}
		l.earlier.today = today
		l.earlier.micros = micros
	}
	todayMicros, err := l.db.WorkspaceSpent(ctx, l.run.WorkspaceID, today, today)
	return l.earlier.micros + todayMicros, err
}

func startOfMonth(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// MonthlyStanding returns what a workspace has spent in the calendar month (UTC) up to a time, together with its ceiling.
func MonthlyStanding(ctx context.Context, db store.Reader, workspace team.Workspace, at time.Time) (team.Standing, error) {
	spent, err := db.WorkspaceSpent(ctx, workspace.ID, startOfMonth(at), at)
	return workspace.Standing(spent), err
}
