package worker

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestConfigure(t *testing.T) {
	for name, value := range map[string]string{
		"DATABASE_URL": "a stranger's", "TEMPORAL_ADDRESS": "a stranger's", "DISPATCH_HOME": "/env", "DISPATCH_LISTEN": ":1",
		"DISPATCH_TEMPORAL_API_KEY": "key", "DISPATCH_TEMPORAL_TLS_CA": "ca", "DISPATCH_TEMPORAL_TLS": "true",
	} {
		t.Setenv(name, value)
	}
	got, err := Configure([]string{"--home", "/flag", "--sandbox=off"}, io.Discard)
	want := Config{
		Home: "/flag", Listen: ":1", Sandbox: "off", Worktree: "auto", RecoveryBackoff: time.Second,
		Pool: 2, Capacity: 256, HostGrace: 5 * time.Minute, SaveInterval: 2 * time.Minute,
		KeepTrees: 7 * day, KeepJournals: 7 * day, KeepEvents: 365 * day,
		TemporalAPIKey: "key", TemporalTLSCa: "ca", TemporalTLS: true,
	}
	if err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Configure([]string{"--sandbox", "of"}, io.Discard); err == nil || !strings.Contains(err.Error(), "auto or off") {
		t.Errorf("a misspelt value gave %v", err)
	}
}
