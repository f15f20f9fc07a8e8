package runs

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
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
		userID, err := s.Automation.InheritCause(ctx, &r, pipeline)
		if err != nil {
			return r, err
		}
		caller := Caller{Name: cmp.Or(request.ActingUserID, "pipeline"), UserID: userID, Unattended: true}
		err = s.takeIn(ctx, &intake{request: request, caller: caller, only: &r})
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

// Clearance is what a pending run must wait for before it launches. With no Reason it may go to Host, unless it is Over.
type Clearance struct {
	Reason string
	// Until is zero when the run waits for its space, or for Room on a host.
	Until time.Time
	Room  bool
	Host  string
	// Over is set for a run that has been stopped or closed.
	Over bool
}

// pastClearance returns the clearance of a run that has a host already, or will never get one.
func pastClearance(r run.Run) (c Clearance, past bool) {
	return Clearance{Host: r.Host, Over: r.Host == ""}, r.Closed() || r.StoppedBy != "" || r.HostLost || r.Host != ""
}

// Clear resolves a run's credential, and gives it a host or says what it must still wait for. The run log says the same.
func (s *Service) Clear(ctx context.Context, runID string) (c Clearance, err error) {
	r, err := s.DB.Run(ctx, runID)
	if c, past := pastClearance(r); err != nil || past {
		return c, err
	}
	key, source, err := s.Keys.Resolve(ctx, s.DB.Reader, r)
	if err != nil {
		return c, err
	}
	if err := enforceBudget(ctx, s.DB.Reader, r); err != nil {
		return c, err
	}
	if c, err = s.delay(ctx, r, key); err != nil || (c.Reason != "" && c.Reason == r.WaitingFor && r.CredentialID == key.ID()) {
		return c, err
	}
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		space, err := tx.LockSpace(ctx, r.SpaceID)
		if err != nil {
			return err
		}
		// This host may have been cut off since it read the run, while another cleared it.
		r, err := tx.Run(ctx, runID)
		if now, past := pastClearance(r); err != nil || past {
			c = now
			return err
		}
		if c.Reason == "" {
			if c, err = s.findRoom(ctx, tx, space, r); err != nil || (c.Room && c.Reason == r.WaitingFor) {
				return err
			}
		}
		r, err = tx.UpdateRun(ctx, runID, func(r *run.Run) {
			r.WaitingFor, r.Placed, r.CredentialID, r.CredentialSource = c.Reason, c.Host, key.ID(), source
		})
		if err != nil || r.Closed() {
			return err
		}
		return s.Keys.Hold(ctx, tx, r.ChainID, key, source)
	})
	return c, err
}

// findRoom places a run of a locked space. Writing a space wakes all that wait in it, so that is done only when it has moved.
func (s *Service) findRoom(ctx context.Context, tx *store.Tx, space run.Space, r run.Run) (c Clearance, err error) {
	before := space.Host
	c.Host, c.Reason, err = s.Placer.Place(ctx, tx, &space, r)
	if c.Room = c.Reason != ""; err == nil && space.Host != before {
		err = tx.PutSpace(ctx, space)
	}
	return c, err
}

// delay is what a run waits for before it can be given a host.
func (s *Service) delay(ctx context.Context, r run.Run, key credential.Credential) (c Clearance, err error) {
	space, err := s.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return c, err
	}
	if c.Reason, err = obstacle(ctx, s.DB.Reader, space, r); err != nil || c.Reason != "" {
		return c, err
	}
	limited, err := s.DB.LimitedUntil(ctx, key.ID())
	switch now := time.Now(); {
	case limited.After(now):
		c = Clearance{Reason: run.RateLimitWait(limited), Until: limited}
	case r.NotBefore.After(now):
		c = Clearance{Reason: "its retry time, " + r.NotBefore.UTC().Format(time.RFC3339), Until: r.NotBefore}
	}
	return c, err
}

// AwaitTurn returns once a run no longer waits for what it does now: its space, or room on a host.
func (s *Service) AwaitTurn(ctx context.Context, runID string) error {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return err
	}
	first, err := s.Clear(ctx, runID)
	if err != nil {
		return err
	}
	topic := store.QueueTopic(r.SpaceID)
	if first.Room {
		topic = store.Room
	}
	return s.DB.Await(ctx, func() (bool, error) {
		c, err := s.Clear(ctx, runID)
		return c.Reason == "" || !c.Until.IsZero() || c.Room != first.Room, err
	}, topic)
}

// AwaitChain returns the last attempt of a run's chain once that has closed.
func (s *Service) AwaitChain(ctx context.Context, r run.Run) (last run.Run, err error) {
	err = s.DB.Await(ctx, func() (closed bool, err error) {
		last, err = s.DB.LastAttempt(ctx, r.ChainID)
		return last.Closed(), err
	}, store.QueueTopic(r.SpaceID))
	return last, err
}
