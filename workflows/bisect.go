package workflows

import (
	"strconv"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// maxProbeAttempts is how often a probe is tried whose host fails. A check that fails is a result, and is not tried again.
const maxProbeAttempts = 30

// Bisect finds the first step of a run after which a check fails, by halving. It calls no model.
func Bisect(ctx workflow.Context, request contract.BisectRequest) (run.Bisection, error) {
	state := run.Bisection{ID: request.ID, RunID: request.RunID, Check: request.Check}
	if err := workflow.SetQueryHandler(ctx, contract.QueryBisection, func() (run.Bisection, error) { return state, nil }); err != nil {
		return state, err
	}
	passes := func(index int) (bool, error) {
		step := request.Steps[index]
		options := onHost(request.Host, "Check the files after step "+strconv.Itoa(step))
		options.RetryPolicy.MaximumAttempts = maxProbeAttempts
		probe, err := remote(ctx, options, contract.ProbeStep, contract.ProbeRequest{Search: request.Search, Step: step})
		if err == nil {
			state.Probes = append(state.Probes, probe)
		}
		return probe.Passed, err
	}

	firstBad, err := firstFailing(len(request.Steps), passes)
	state.Done = true
	switch {
	case err != nil:
		state.Problem = "the check could not be run: " + failureOf(err).Message
	case firstBad == len(request.Steps):
		state.Problem = "the check passes after the last step, so no step broke it"
	case firstBad == 0:
		state.Problem = "the check fails before the first step already, so no step broke it"
	default:
		state.FirstBad = request.Steps[firstBad]
	}
	return state, ctx.Err()
}

// firstFailing returns the index at which passes turns false for good. That is count if the last passes, and 0 if the first fails.
func firstFailing(count int, passes func(int) (bool, error)) (int, error) {
	good, bad := 0, count-1
	if passed, err := passes(bad); passed || err != nil {
		return count, err
	}
	if bad == 0 {
		return 0, nil
	}
	if passed, err := passes(good); !passed || err != nil {
		return 0, err
	}
	for bad-good > 1 {
		middle := (good + bad) / 2
		passed, err := passes(middle)
		if err != nil {
			return 0, err
		}
		if passed {
			good = middle
		} else {
			bad = middle
		}
	}
	return bad, nil
}
