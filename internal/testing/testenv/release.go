package testenv

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// noSuchCommit is how scripts/build-release exits in a checkout without the history.
const noSuchCommit = 3

// releaseBuilds keeps parallel tests from building the same release side by side.
var releaseBuilds sync.Mutex

// Release returns the folder of the programs that a released commit builds. The first call on a checkout builds them.
func Release(t testing.TB, commit string) string {
	t.Helper()
	releaseBuilds.Lock()
	defer releaseBuilds.Unlock()
	var stderr strings.Builder
	cmd := exec.Command(filepath.Join(Root(), "scripts", "build-release"), commit)
	cmd.Stderr = &stderr
	dir, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noSuchCommit {
		unavailable(t, stderr.String())
	}
	if err != nil {
		t.Fatalf("build the release %s: %v\n%s", commit, err, stderr.String())
	}
	return strings.TrimSpace(string(dir))
}
