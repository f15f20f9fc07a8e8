package automations

import (
	"time"
	_ "time/tzdata" // A machine, or a container, may have no zoneinfo of its own.

	"github.com/robfig/cron/v3"

	"github.com/dispatch/dispatch/internal/core/run"
)

// loadZone finds a time zone by its IANA name. No name means UTC.
func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// "Local" would mean something else on each host.
	if err != nil || name == "Local" {
		return nil, run.Invalidf("%.60q is no time zone: give its IANA name, such as Europe/Berlin or America/New_York", name)
	}
	return zone, nil
}

// wallClock returns what a clock shows at t, if it is the given time ahead of UTC. The result is labelled UTC, where no day is irregular.
func wallClock(t time.Time, offset time.Duration) time.Time { return t.UTC().Add(offset) }

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// everyDays is a schedule of wall-clock times, some whole days apart.
type everyDays struct {
	first    time.Time
	interval time.Duration
}

// Next implements cron.Schedule.
func (e everyDays) Next(after time.Time) time.Time { return nextInterval(e.first, e.interval, after) }

// runsEveryHour reports whether a cron line leaves the hour open.
func runsEveryHour(spec *cron.SpecSchedule) bool {
	const allHours = 1<<24 - 1
	return spec.Hour&allHours == allHours
}

// nextInZone returns the first moment after now at which a zone's clocks show one of a schedule's times, or zero if there is none.
//
// When the clocks change, an hour is skipped or comes twice. With once, a time in that hour still comes due exactly once: as the
// clocks jump over it, or the first time that they show it. Otherwise the schedule just follows the clocks.
func nextInZone(schedule cron.Schedule, zone *time.Location, once bool, now time.Time) time.Time {
	// Each pass looks in one period, during which the zone's offset from UTC stays the same.
	inPeriod, after := now, now
	for {
		offset := offsetAt(inPeriod, zone)
		start, end := inPeriod.In(zone).ZoneBounds()
		if !end.IsZero() && !end.After(inPeriod) { // ZoneBounds ends a leap year a day early.
			end = inPeriod.Add(time.Hour)
		}
		wall := schedule.Next(wallClock(after, offset))
		if wall.IsZero() {
			return wall
		}
		due := wall.Add(-offset)

		if end.IsZero() || due.Before(end) {
			setBack := offsetAt(start.Add(-time.Second), zone) - offset
			if shownBefore := due.Before(start.Add(setBack)); once && shownBefore {
				after = due
				continue
			}
			return due
		}
		setForward := offsetAt(end, zone) - offset
		if skipped := due.Before(end.Add(setForward)); once && skipped {
			return end.UTC()
		}
		inPeriod, after = end, end.Add(-time.Nanosecond)
	}
}
