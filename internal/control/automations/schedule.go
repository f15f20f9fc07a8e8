package automations

import (
	"cmp"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// recurrence returns the first time after now at which a schedule comes round, or zero if it does not recur.
// An interval keeps its phase from the given time, and skips what a stopped server missed.
func recurrence(s automation.Schedule, from, now time.Time) (time.Time, error) {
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

// firstTime checks a schedule, and returns when it first comes due.
func firstTime(s automation.Schedule, now time.Time) (time.Time, error) {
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
	case s.Cron != "" && first.IsZero():
		return first, run.Invalidf("the cron line %q never comes due: check its day and month", s.Cron)
	case s.At != "" || first.IsZero():
		return first, run.Invalidf("say when, with one of in and at, or have it recur with every or cron")
	}
	return first, nil
}
