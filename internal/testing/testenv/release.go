package testenv

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// noSuchCommit is the exit status of scripts/build-release when the checkout lacks the commit, as a shallow clone does.
const noSuchCommit = 3

// releaseBuilds keeps parallel tests from building the same release side by side.
var releaseBuilds sync.Mutex

// Release returns a folder with the programs of a released commit. They are built at the first call, and kept for later test runs.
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
