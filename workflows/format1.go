package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// This file keeps the workflows going that a release of storage format 1 started. A new workflow never runs its loop.

// startedInFormat1 reports whether the workflow's history has the steps of format 1 between Admit and Provision.
func startedInFormat1(ctx workflow.Context) bool {
	return workflow.GetVersion(ctx, "queue-by-signal", workflow.DefaultVersion, 1) == workflow.DefaultVersion
}

// awaitHostInFormat1 is awaitHost with the steps of format 1: one activity makes all the checks, and another does the waiting.
func (d *dispatch) awaitHostInFormat1(ctx workflow.Context) (contract.Placement, error) {
	for {
		placement, err := local(ctx, contract.Format1Identities, d.ref())
		if err != nil {
			return contract.Placement{}, err
		}
		if !placement.Needed() {
			return placement, nil
		}

		d.setPhase(ctx, "waiting for "+placement.Reason)
		if placement.Duration > 0 {
			err = sleep(ctx, placement.Wait)
		} else {
			_, err = remote(ctx, onAnyHost("Wait for the space"), contract.Format1AwaitTurn, d.ref())
		}
		if err != nil {
			return contract.Placement{}, err
		}
	}
}
