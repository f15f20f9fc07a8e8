package automations

import (
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
)

// In 2030, New York's clocks go from 02:00 to 03:00 on 10 March, and from 02:00 back to 01:00 on 3 November.
func TestSchedulesInATimeZone(t *testing.T) {
	const newYork = "America/New_York"
	for name, c := range map[string]struct {
		schedule  automation.Schedule
		now, want string
	}{
		"a time of day stays": {automation.Schedule{Cron: "0 9 * * *", TimeZone: newYork}, "2030-03-09T00:00:00Z", "03-09 09:00 -05, 03-10 09:00 -04, 03-11 09:00 -04"},
		"a skipped time":      {automation.Schedule{Cron: "15,30 2 * * *", TimeZone: newYork}, "2030-03-09T07:20:00Z", "03-09 02:30 -05, 03-10 03:00 -04, 03-11 02:15 -04"},
		"a repeated time":     {automation.Schedule{Cron: "30 1 * * *", TimeZone: newYork}, "2030-11-02T00:00:00Z", "11-02 01:30 -04, 11-03 01:30 -04, 11-04 01:30 -05"},
		"hourly, going back":  {automation.Schedule{Cron: "0 * * * *", TimeZone: newYork}, "2030-11-03T04:30:00Z", "11-03 01:00 -04, 11-03 01:00 -05, 11-03 02:00 -05"},
		"hourly, going on":    {automation.Schedule{Cron: "30 * * * *", TimeZone: newYork}, "2030-03-10T06:00:00Z", "03-10 01:30 -05, 03-10 03:30 -04, 03-10 04:30 -04"},
		"whole days":          {automation.Schedule{At: "2030-03-09 02:30", Every: "1d", TimeZone: newYork}, "2030-03-01T00:00:00Z", "03-09 02:30 -05, 03-10 03:00 -04, 03-11 02:30 -04"},
		"hours are real":      {automation.Schedule{At: "2030-03-09T21:00:00", Every: "12h", TimeZone: newYork}, "2030-03-01T00:00:00Z", "03-09 21:00 -05, 03-10 10:00 -04, 03-10 22:00 -04"},
		"over a leap year":    {automation.Schedule{Cron: "0 9 1 1,7 *", TimeZone: newYork}, "2040-12-31T12:00:00Z", "01-01 09:00 -05, 07-01 09:00 -04, 01-01 09:00 -05"},
		"a skipped midnight":  {automation.Schedule{Cron: "@daily", TimeZone: "America/Santiago"}, "2024-09-06T12:00:00Z", "09-07 00:00 -04, 09-08 01:00 -03, 09-09 00:00 -03"},
		"the zone's weekday":  {automation.Schedule{Cron: "0 1 * * 1", TimeZone: "Asia/Tokyo"}, "2030-01-01T00:00:00Z", "01-07 01:00 +09, 01-14 01:00 +09, 01-21 01:00 +09"},
	} {
		now, _ := time.Parse(time.RFC3339, c.now)
		zone, _ := loadZone(c.schedule.TimeZone)
		first, err := firstTime(c.schedule, now)
		var got []string
		for due := first; err == nil && len(got) < 3; due, err = nextTime(c.schedule, first, due) {
			got = append(got, due.In(zone).Format("01-02 15:04 -07"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, %v, want %s", name, got, err, c.want)
		}
	}
}

func TestAnUnknownTimeZoneIsRefused(t *testing.T) {
	for _, name := range []string{"Berlin", "Local", "../UTC", "+02:00"} {
		if _, err := firstTime(automation.Schedule{In: "1h", TimeZone: name}, time.Now()); err == nil || !strings.Contains(err.Error(), "IANA") {
			t.Errorf("%q gave %v", name, err)
		}
	}
}
