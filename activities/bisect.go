package activities

import (
	"context"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ProbeStep runs a bisection's check on the files of one step.
func (a *Activities) ProbeStep(ctx context.Context, request contract.ProbeRequest) (run.Probe, error) {
	defer a.startHeartbeats(ctx, request.RunID).stop()
	r, err := a.Runs.DB.Run(ctx, request.RunID)
	if err != nil {
		return run.Probe{}, err
	}
	// A member's check has none of the ports and secrets that another user gave the run.
	if request.UserID != run.Owner {
		runs.ActFor(&r, runs.Caller{UserID: request.UserID})
	}
	return a.Spaces.Probe(ctx, r, request.Step, request.Check, "bisect-"+request.ID)
}
