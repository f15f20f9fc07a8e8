package journal

import (
	"strings"
	"testing"
)

func TestExplainNamesTheSetting(t *testing.T) {
	for path, want := range map[string]string{"/s/tree/a": "--mode chat", "/s/tree2/a": "--sandbox off", "/a\x1b[2J": `"/a\x1b[2J"`} {
		if got := (Denial{Call: "openat", Path: path}).Explain([]string{"/s/tree"}); !strings.Contains(got, want) {
			t.Errorf("want %s in %q", want, got)
		}
	}
}
