package automations

import (
	"time"

	"github.com/robfig/cron/v3"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// nextTime returns the first time after now at which a schedule recurs, or zero if it does not.
// An interval is counted from previous, so it does not drift. Times that passed while the server was stopped are skipped.
func nextTime(schedule automation.Schedule, previous, now time.Time) (time.Time, error) {
	switch {
	case schedule.Every != "" && schedule.Cron != "":
		return time.Time{}, run.Invalidf("give an interval or a cron line, not both")
	case schedule.Cron != "":
		parsed, err := cron.ParseStandard("CRON_TZ=UTC " + schedule.Cron)
		if err != nil {
			return time.Time{}, run.Invalidf("%q is no cron line (%v): write five fields, as in \"0 9 * * 1-5\"", schedule.Cron, err)
		}
		return parsed.Next(now), nil
	case schedule.Every != "":
		interval, err := parseDuration(schedule.Every)
		if err != nil {
			return time.Time{}, err
		}
		if interval < time.Second {
			return time.Time{}, run.Invalidf("an interval must be a second or more")
		}
		missed := max(now.Sub(previous), 0) / interval
		return previous.Add(interval * (missed + 1)), nil
	default:
		return time.Time{}, nil
	}
}

// firstTime checks a schedule, and returns when it first comes due: at the time that In or At gives, or else when it first recurs.
func firstTime(schedule automation.Schedule, now time.Time) (time.Time, error) {
	recurs, err := nextTime(schedule, now, now)
	if err != nil {
		return time.Time{}, err
	}
	switch {
	case schedule.In != "" && schedule.At == "":
		delay, err := parseDuration(schedule.In)
		if err != nil {
			return time.Time{}, err
		}
		return now.Add(delay), nil
	case schedule.At != "" && schedule.In == "":
		// A time that has only just passed is accepted, and is due at once.
		at, parseErr := time.Parse(time.RFC3339, schedule.At)
		if parseErr != nil || at.Before(now.Add(-time.Minute)) {
			return time.Time{}, run.Invalidf("%q is no time to come: write it as in %s", schedule.At, now.Add(time.Hour).Format(time.RFC3339))
		}
		return at, nil
	case schedule.Cron != "" && recurs.IsZero():
		return time.Time{}, run.Invalidf("the cron line %q never comes due: check its day and month", schedule.Cron)
	case schedule.At != "" || recurs.IsZero(): // both In and At are given, or nothing is
		return time.Time{}, run.Invalidf("say when, with one of in and at, or have it recur with every or cron")
	default:
		return recurs, nil
	}
}

// parseDuration reads a duration such as 30m or 7d.
func parseDuration(text string) (time.Duration, error) {
	var duration run.Duration
	err := duration.UnmarshalText([]byte(text))
	return time.Duration(duration), err
}
