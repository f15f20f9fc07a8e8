package automations

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
)

func TestFirstTime(t *testing.T) {
	now := time.Date(2030, 1, 31, 8, 30, 0, 0, time.UTC)
	for schedule, want := range map[automation.Schedule]string{
		{In: "2d"}: "02-02 08:30", {At: "2030-01-31T12:00:00+02:00"}: "01-31 10:00", {Every: "1h"}: "01-31 09:30", {In: "1m", Every: "1h"}: "01-31 08:31",
		{Cron: "0 9 * * 1"}: "02-04 09:00", {Cron: "0 9 30 2 *"}: "never comes due", {Every: "1ms"}: "a second or more",
		{Every: "1h", Cron: "@daily"}: "not both", {In: "1h", At: "2031-01-01T00:00:00Z"}: "say when",
	} {
		first, err := firstTime(schedule, now)
		if got := fmt.Sprint(first.UTC().Format("01-02 15:04 "), err); !strings.Contains(got, want) {
			t.Errorf("%+v gave %s, want %s", schedule, got, want)
		}
	}
}
