package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Admit binds a workflow to its run. A request that came straight to Temporal is accepted first,
// under an id that follows from the workflow's, so that one workflow id never makes two runs.
// pipeline is the topmost workflow above this one, if there is any.
func (s *Service) Admit(ctx context.Context, request run.Request, workflowID, pipeline string, execution run.Execution) (run.Run, error) {
	id := cmp.Or(request.RunID, run.DerivedID("workflow", workflowID))
	r, err := s.DB.Run(ctx, run.Readable(id))
	unknown := errors.Is(err, store.ErrNotFound)
	switch {
	case unknown && request.RunID == "":
		r = run.Run{Execution: execution, Log: run.Log{ID: id, WorkflowID: workflowID, WakeReason: run.WakePipelineStep}}
		userID, err := s.inherit(ctx, &r, pipeline)
		if err != nil {
			return r, err
		}
		_, err = s.send(ctx, request, Caller{Name: cmp.Or(request.ActingUserID, "pipeline"), UserID: userID, Unattended: true}, delivery{only: &r})
		return r, err
	case err != nil && !unknown:
		return r, err
	case r.WorkflowID != workflowID:
		return r, run.Invalidf("runId is set by the server alone: leave it out, or use `dispatch retry` to run something again")
	}
	return s.DB.UpdateRun(ctx, id, func(r *run.Run) { r.Execution = execution })
}

// obstacle says what keeps a run from having its space, if anything does.
func obstacle(ctx context.Context, db store.Reader, space run.Space, r run.Run) (string, error) {
	if r.Host != "" {
		return "", nil // it has had the space already, and its workflow was reset
	}
	if r.Subagent() {
		return earlierWriter(ctx, db, r)
	}
	ahead, err := db.Ahead(ctx, space.ID, r.Turn, true)
	switch {
	case err != nil:
		return "", err
	case len(ahead) > 0:
		return "its turn in the space, behind run " + run.ShortID(ahead[0].ChainID), nil
	case space.TakeOver != nil:
		return "a hand-back: " + space.TakeOver.By + " has taken the space over", nil
	}
	return "", nil
}

// Hold is what a pending run must wait for before it launches.
type Hold struct {
	Reason string
	// Until is zero when the run waits for its space.
	Until time.Time
}

// Clear resolves a run's credential and says what, if anything, it must still wait for. The run log says the same.
func (s *Service) Clear(ctx context.Context, runID string) (hold Hold, err error) {
	r, err := s.DB.Run(ctx, runID)
	if err != nil || r.Closed() || r.StoppedBy != "" || r.Host != "" {
		return hold, err
	}
	key, source, err := s.Keys.Resolve(ctx, s.DB.Reader, r)
	if err != nil {
		return hold, err
	}
	if err := enforceBudget(ctx, s.DB.Reader, r); err != nil {
		return hold, err
	}
	space, err := s.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return hold, err
	}
	limited, err := s.DB.LimitedUntil(ctx, key.ID())
	if err != nil {
		return hold, err
	}
	if hold.Reason, err = obstacle(ctx, s.DB.Reader, space, r); err != nil {
		return hold, err
	}
	switch now := time.Now(); {
	case hold.Reason != "":
	case limited.After(now):
		hold = Hold{run.RateLimitWait(limited), limited}
	case r.NotBefore.After(now):
		hold = Hold{"its retry time, " + r.NotBefore.UTC().Format(time.RFC3339), r.NotBefore}
	}
	if r.WaitingFor != hold.Reason || r.CredentialID != key.ID() {
		err = s.DB.Write(ctx, func(tx *store.Tx) error {
			r, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.WaitingFor, r.CredentialID, r.CredentialSource = hold.Reason, key.ID(), source })
			if err != nil || r.Closed() {
				return err
			}
			return s.Keys.Hold(ctx, tx, r.ChainID, key, source)
		})
	}
	return hold, err
}

// AwaitTurn returns once a run no longer waits for its space.
func (s *Service) AwaitTurn(ctx context.Context, runID string) error {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return err
	}
	return s.DB.Await(ctx, func() (bool, error) {
		hold, err := s.Clear(ctx, runID)
		return hold.Reason == "" || !hold.Until.IsZero(), err
	}, store.QueueTopic(r.SpaceID))
}

// AwaitChain returns the last attempt of a run's chain once that has closed.
func (s *Service) AwaitChain(ctx context.Context, r run.Run) (last run.Run, err error) {
	err = s.DB.Await(ctx, func() (closed bool, err error) {
		last, err = s.DB.LastAttempt(ctx, r.ChainID)
		return last.Closed(), err
	}, store.QueueTopic(r.SpaceID))
	return last, err
}
