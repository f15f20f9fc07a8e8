package automations

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// nextTime returns the first time after now at which a schedule recurs, or zero if it does not.
// An interval is counted from previous, so it does not drift, and one of whole days keeps its time of day in the schedule's zone.
// Times that passed while the server was stopped are skipped.
func nextTime(schedule automation.Schedule, previous, now time.Time) (time.Time, error) {
	zone, err := loadZone(schedule.TimeZone)
	if err != nil {
		return time.Time{}, err
	}
	switch {
	case schedule.Every != "" && schedule.Cron != "":
		return time.Time{}, run.Invalidf("give an interval or a cron line, not both")
	case schedule.Cron != "":
		parsed, err := cron.ParseStandard("CRON_TZ=UTC " + schedule.Cron)
		if err != nil {
			return time.Time{}, run.Invalidf("%q is no cron line (%v): write five fields, as in \"0 9 * * 1-5\"", schedule.Cron, err)
		}
		if spec, byClock := parsed.(*cron.SpecSchedule); byClock {
			return nextInZone(spec, zone, !runsEveryHour(spec), now), nil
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
		if interval%time.Duration(run.Day) == 0 {
			days := everyDays{first: wallClock(previous, offsetAt(previous, zone)), interval: interval}
			return nextInZone(days, zone, true, now), nil
		}
		return nextInterval(previous, interval, now), nil
	default:
		return time.Time{}, nil
	}
}

// nextInterval returns the first time after now that is one or more whole intervals after start.
func nextInterval(start time.Time, interval time.Duration, now time.Time) time.Time {
	missed := max(now.Sub(start), 0) / interval
	return start.Add(interval * (missed + 1))
}

// parseTime reads a time in RFC 3339. With a time zone, the offset and the seconds may be left out.
func parseTime(text, zoneName string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if err == nil || zoneName == "" {
		return at, err
	}
	zone, err := loadZone(zoneName)
	if err != nil {
		return at, err
	}
	text = strings.Replace(text, "T", " ", 1)
	if at, err = time.ParseInLocation(time.DateTime, text, zone); err != nil {
		at, err = time.ParseInLocation("2006-01-02 15:04", text, zone)
	}
	return at.UTC(), err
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
		at, parseErr := parseTime(schedule.At, schedule.TimeZone)
		if parseErr != nil || at.Before(now.Add(-time.Minute)) {
			return time.Time{}, run.Invalidf("%q is no time to come: write it as in %s, or without the offset if you give a time zone", schedule.At, now.Add(time.Hour).Format(time.RFC3339))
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
