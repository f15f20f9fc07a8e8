package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/step"
	"github.com/dispatch/dispatch/internal/store"
)

const maxFollowUps = 100

// recurrence returns the first time after now at which a schedule comes round, or zero if it does not recur.
// An interval keeps its phase from the given time, and skips what a stopped server missed.
func recurrence(s run.Schedule, from, now time.Time) (time.Time, error) {
	switch {
	case s.Every != "" && s.Cron != "":
		return time.Time{}, run.Invalidf("give an interval or a cron line, not both")
	case s.Cron != "":
		schedule, err := cron.ParseStandard("CRON_TZ=UTC " + s.Cron)
		if err != nil {
			return time.Time{}, run.Invalidf("%q is no cron line (%v): write five fields, as in \"0 9 * * 1-5\"", s.Cron, err)
		}
		return schedule.Next(now), nil
	case s.Every != "":
		var every run.Duration
		if err := every.UnmarshalText([]byte(s.Every)); err != nil || time.Duration(every) < time.Second {
			return time.Time{}, cmp.Or(err, run.Invalidf("an interval must be a second or more"))
		}
		interval := time.Duration(every)
		return from.Add(interval * (max(now.Sub(from), 0)/interval + 1)), nil
	}
	return time.Time{}, nil
}

func firstTime(s run.Schedule, now time.Time) (time.Time, error) {
	first, err := recurrence(s, now, now)
	switch {
	case err != nil:
		return first, err
	case s.In != "" && s.At == "":
		var delay run.Duration
		err = delay.UnmarshalText([]byte(s.In))
		return now.Add(time.Duration(delay)), err
	case s.At != "" && s.In == "":
		if first, err = time.Parse(time.RFC3339, s.At); err != nil || first.Before(now.Add(-time.Minute)) {
			return first, run.Invalidf("%q is no time to come: write it as in %s", s.At, now.Add(time.Hour).Format(time.RFC3339))
		}
	case s.At != "" || first.IsZero():
		return first, run.Invalidf("say when, with one of in and at, or have it recur with every or cron")
	}
	return first, nil
}

// FollowUp stores f, once for each id, and has its timer started. f names its space, its agent, its choice and its schedule.
func (s *Service) FollowUp(ctx context.Context, f run.FollowUp, by Author) (_ run.FollowUp, err error) {
	if err := run.ValidateMessage(f.Text); err != nil {
		return f, err
	}
	if f.NextAt, err = firstTime(f.Schedule, time.Now().UTC()); err != nil {
		return f, err
	}
	err = s.inSpace(ctx, f.SpaceID, func(tx locked) error {
		others, err := store.FollowUps.Group(ctx, tx.Reader, f.SpaceID)
		if i := slices.IndexFunc(others, func(other run.FollowUp) bool { return other.ID == f.ID }); i >= 0 {
			f = others[i]
			return nil
		}
		if _, fired := tx.Run(ctx, run.DerivedID(f.ID, "1")); fired == nil {
			return run.Invalidf("the same follow-up has come due already, and waits for this run to end")
		}
		if err != nil || len(others) >= maxFollowUps {
			return cmp.Or(err, run.Invalidf("the space has %d follow-ups already: cancel some first", maxFollowUps))
		}
		agent, err := FindAgent(ctx, tx.Reader, tx.workspace.ID, cmp.Or(f.AgentID, tx.space.AgentID))
		if err != nil {
			return err
		}
		f.WorkspaceID, f.SpaceName, f.AgentID, f.AgentName, f.CreatedBy = tx.workspace.ID, tx.space.Name, agent.ID, agent.Name, by.Name
		if f.Origin, err = s.adopt(ctx, tx.Tx, f.ID, by); err != nil {
			return err
		}
		errand := store.Errand{Kind: store.BeginWorkflow, WorkflowID: f.WorkflowID(), Name: step.FollowUpWorkflow, Summary: step.Markdown(run.Headline(f.AgentName+": "+f.Text, 140))}
		return errors.Join(store.FollowUps.Put(ctx, tx.Tx, f), store.Send(ctx, tx.Tx, errand, step.Due{ID: f.ID, At: f.NextAt}))
	})
	return f, err
}

// FireFollowUp wakes a follow-up's agent, once for each time, and returns the next time if there is one.
// A time is skipped while the last one's run is still open. A Due with no time cancels the follow-up.
func (s *Service) FireFollowUp(ctx context.Context, due step.Due) (next step.Due, err error) {
	f, err := store.FollowUps.Get(ctx, s.DB.Reader, due.ID)
	if err == nil {
		err = s.inSpace(ctx, f.SpaceID, func(tx locked) (err error) {
			if f, err = store.FollowUps.Lock(ctx, tx.Tx, due.ID); err != nil || (f.Fired > due.Fired && !due.At.IsZero()) {
				return err
			}
			if f.NextAt = (time.Time{}); !due.At.IsZero() && !tx.space.Deleted {
				err = s.fire(ctx, tx, &f, due.At)
			}
			if err != nil || !f.NextAt.IsZero() {
				return cmp.Or(err, store.FollowUps.Put(ctx, tx.Tx, f))
			}
			if due.At.IsZero() {
				err = tx.AddErrand(ctx, store.Errand{Kind: store.CancelWorkflow, WorkflowID: f.WorkflowID()})
			}
			return errors.Join(err, store.FollowUps.Delete(ctx, tx.Tx, f.ID), tx.DeleteCallerKey(ctx, f.ID))
		})
	}
	if errors.Is(err, store.ErrNotFound) {
		return next, nil
	}
	return step.Due{ID: f.ID, Fired: f.Fired, At: f.NextAt}, err
}

func (s *Service) fire(ctx context.Context, tx locked, f *run.FollowUp, at time.Time) (err error) {
	f.Fired++
	if last, err := tx.LastAttempt(ctx, f.RunID); err != nil || last.Closed() {
		w := wake{
			id: run.DerivedID(f.ID, fmt.Sprint(f.Fired)), reason: run.WakeFollowUp, agentID: f.AgentID, origin: f.Origin,
			message: run.Message{Author: f.CreatedBy, FromAgent: f.Origin.RunID != "", Text: f.Text}, request: run.Request{Choice: f.Choice},
		}
		if started, err := s.wake(ctx, tx, w); !started {
			return err
		}
		if f.RunID = w.id; f.Origin.RunID != "" {
			f.Origin.Hops++
		}
	}
	f.NextAt, err = recurrence(f.Schedule, at, time.Now().UTC())
	return err
}
