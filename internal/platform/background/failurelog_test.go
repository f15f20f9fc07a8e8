package background

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOutageIsLoggedOnceAMinute(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(t *testing.T) {
		task := FailureLog{Name: "sweeping"}
		task.Report(t.Context(), nil)
		for range 150 {
			task.Report(t.Context(), errors.New("connection refused"))
			time.Sleep(time.Second)
		}
		task.Report(t.Context(), nil)
		stopped, stop := context.WithCancel(t.Context())
		stop()
		task.Report(stopped, stopped.Err())
	})
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != 4 || strings.Count(log.String(), `level=ERROR msg="sweeping failed`) != 3 || !strings.Contains(lines[3], `"sweeping works again" failures=150`) {
		t.Errorf("the log is:\n%s", log.String())
	}
}
