package ledger

import (
	"cmp"
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// CostQuery selects the spend to report.
type CostQuery struct {
	WorkspaceID string
	// UserID is who asks. The names of other people's private spaces are hidden from them.
	UserID string
	// GroupBy is what to sum by. The default is the agent.
	GroupBy string
	// Since is how far back to go. If it is nil, the report covers the current month in UTC.
	Since *run.Duration
}

// Costs sums a workspace's spend.
func Costs(ctx context.Context, db store.Reader, query CostQuery) ([]run.Cost, error) {
	now := time.Now().UTC()
	from := now.AddDate(0, 0, 1-now.Day())
	if query.Since != nil {
		from = now.Add(-time.Duration(*query.Since))
	}
	return db.Costs(ctx, query.WorkspaceID, query.UserID, cmp.Or(query.GroupBy, "agent"), from)
}
