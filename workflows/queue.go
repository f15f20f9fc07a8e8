package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// firstRecheck is how long a queued run waits for a signal before it checks by itself.
//
// The transaction that frees a space, or room on a host, also signals the run that is next, so this
// timer is only a safety net: for a reset that drops the signal, or a host too old to send one.
// Its period doubles each time that it fires. A year in the queue thus adds only twenty rounds to the history.
const firstRecheck = time.Minute

// awaitHost returns once the run has been given a host, or is over without ever having had one.
// A run that need not wait gets through on local activities alone, within one workflow task.
func (d *dispatch) awaitHost(ctx workflow.Context) (contract.Placement, error) {
	if startedInFormat1(ctx) {
		return d.awaitHostInFormat1(ctx)
	}

	wakeUps := workflow.GetSignalChannel(ctx, contract.SignalWake)
	recheckAfter := firstRecheck
	for {
		// The checks below answer every signal that came before them. One that comes during them
		// stays in the channel and ends the next wait at once, so no wake-up can be missed.
		discardSignals(wakeUps)
		placement, err := d.tryToPlace(ctx)
		if err != nil {
			return contract.Placement{}, err
		}
		if !placement.Needed() {
			return placement, nil
		}

		d.setPhase(ctx, "waiting for "+placement.Reason)
		if placement.Duration > 0 {
			if err := sleep(ctx, placement.Wait); err != nil {
				return contract.Placement{}, err
			}
			continue
		}

		woken, err := awaitWakeUp(ctx, wakeUps, recheckAfter)
		if err != nil {
			return contract.Placement{}, err
		}
		if !woken {
			recheckAfter *= 2
		}
	}
}

// tryToPlace takes the run through all that must hold before it starts, and stops at the first thing that it must wait for.
// It starts from the top after each wait, since a credential may have been removed, or a budget spent, meanwhile.
func (d *dispatch) tryToPlace(ctx workflow.Context) (contract.Placement, error) {
	if _, err := local(ctx, contract.ResolveCredential, d.ref()); err != nil {
		return contract.Placement{}, err
	}
	if _, err := local(ctx, contract.CheckBudget, d.ref()); err != nil {
		return contract.Placement{}, err
	}

	turn, err := local(ctx, contract.CheckTurn, d.ref())
	if err != nil {
		return contract.Placement{}, err
	}
	if turn.Needed() {
		return contract.Placement{Wait: turn}, nil
	}

	backoff, err := local(ctx, contract.CheckBackoff, d.ref())
	if err != nil {
		return contract.Placement{}, err
	}
	if backoff.Needed() {
		return contract.Placement{Wait: backoff}, nil
	}

	return local(ctx, contract.Place, d.ref())
}

// awaitWakeUp waits for a signal on the channel, and reports false if the timeout passes first.
func awaitWakeUp(ctx workflow.Context, wakeUps workflow.ReceiveChannel, timeout time.Duration) (woken bool, err error) {
	// A timer that was left running would show in the Temporal UI, and cost a workflow task when it fires.
	ctx, cancelTimer := workflow.WithCancel(ctx)
	defer cancelTimer()
	timer := workflow.NewTimerWithOptions(ctx, timeout, workflow.TimerOptions{Summary: "Check the queue again"})

	selector := workflow.NewSelector(ctx)
	selector.AddReceive(wakeUps, func(channel workflow.ReceiveChannel, _ bool) {
		channel.Receive(ctx, nil)
		woken = true
	})
	selector.AddFuture(timer, func(fired workflow.Future) {
		err = fired.Get(ctx, nil) // This is an error if the workflow was cancelled.
	})
	selector.Select(ctx)
	return woken, err
}

// sleep sits out a wait of known length on a durable timer.
func sleep(ctx workflow.Context, wait contract.Wait) error {
	options := workflow.TimerOptions{Summary: "Wait for " + wait.Reason}
	return workflow.NewTimerWithOptions(ctx, wait.Duration, options).Get(ctx, nil)
}
