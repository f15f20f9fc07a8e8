package activities

import (
	"context"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// These activities serve the open workflows that a release of storage format 1 started. See workflows/format1.go.

func (a *Activities) format1Identities(ctx context.Context, ref contract.Ref) (contract.Placement, error) {
	return a.Runs.Clear(ctx, ref.ID)
}

func (a *Activities) format1AwaitTurn(ctx context.Context, ref contract.Ref) error {
	heartbeats := a.startHeartbeats(ctx, ref.ID)
	defer heartbeats.stop()
	return a.Runs.AwaitTurn(ctx, ref.ID)
}
