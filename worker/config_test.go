package worker

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestConfigure(t *testing.T) {
	for name, value := range map[string]string{
		"DATABASE_URL": "a stranger's", "TEMPORAL_ADDRESS": "a stranger's", "DISPATCH_HOME": "/env", "DISPATCH_LISTEN": ":1",
		"DISPATCH_TEMPORAL_API_KEY": "key", "DISPATCH_TEMPORAL_TLS_CA": "ca", "DISPATCH_TEMPORAL_TLS": "true", "DISPATCH_HOST_GRACE": "1d",
	} {
		t.Setenv(name, value)
	}
	got, err := Configure([]string{"--home", "/flag", "--sandbox=off"}, io.Discard)
	want := Config{
		Home: "/flag", Listen: ":1", Sandbox: "off", Worktree: "auto", RecoveryBackoff: run.Duration(time.Second),
		Pool: 2, Capacity: 256, HostGrace: run.Day, SaveInterval: run.Duration(2 * time.Minute),
		KeepTrees: 7 * run.Day, KeepCaches: 30 * run.Day, KeepJournals: 7 * run.Day, KeepEvents: 365 * run.Day,
		ParkAfter: run.Duration(30 * time.Second), ForgePoll: run.Duration(30 * time.Second),
		TemporalAPIKey: "key", TemporalTLSCa: "ca", TemporalTLS: true,
	}
	if err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Configure([]string{"--sandbox", "of"}, io.Discard); err == nil || !strings.Contains(err.Error(), "auto or off") {
		t.Errorf("a misspelt value gave %v", err)
	}
	t.Setenv("DISPATCH_POOL", "two")
	if _, err := Configure(nil, io.Discard); err == nil || !strings.Contains(err.Error(), `DISPATCH_POOL cannot be "two"`) {
		t.Errorf("a variable of the wrong type gave %v", err)
	}
}
