package diskwatch

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

const mib = 1 << 20

// fakeRunner has agents without processes, whose folders are real.
type fakeRunner struct {
	t        *testing.T
	agents   []*Agent
	warnings chan string
	// killedFor holds the code of the failure with which each run was killed, by its id.
	killedFor map[string]string
}

func newWatcher(t *testing.T) (*Watcher, *fakeRunner) {
	runner := &fakeRunner{t: t, warnings: make(chan string, 10), killedFor: map[string]string{}}
	return New(Config{Runner: runner}), runner
}

func (f *fakeRunner) LiveAgents() []*Agent { return f.agents }

func (f *fakeRunner) WarnOfDiskLimit(_ context.Context, _, warning string) error {
	f.warnings <- warning
	return nil
}

func (f *fakeRunner) start(runID, spaceDir string, limit int64) *Agent {
	killed := make(chan struct{})
	agent := &Agent{
		RunID:    runID,
		SpaceDir: spaceDir,
		TempDir:  filepath.Join(spaceDir, "tmp-"+runID),
		Started:  time.Now().Add(-time.Minute),
		Limit:    limit,
		PID:      func(context.Context) int { return 0 },
		Killed:   killed,
		Kill: func(cause *run.Failure) {
			f.killedFor[runID] = cause.Code
			close(killed)
		},
	}
	f.must(os.Mkdir(agent.TempDir, 0o700))
	f.agents = append(f.agents, agent)
	return agent
}

// write makes a file of the given size, and returns its path. Its bytes are random, so that no filesystem can compress them.
func (f *fakeRunner) write(dir, name string, size int) string {
	content := make([]byte, size)
	rand.Read(content)
	path := filepath.Join(dir, name)
	f.must(os.WriteFile(path, content, 0o600))
	return path
}

func (f *fakeRunner) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fakeRunner) wantKilled(want map[string]string) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.killedFor); diff != "" {
		f.t.Errorf("the runs that were killed (-want +got):\n%s", diff)
	}
}

// checkLimits is the part of a poll that is about the runs' own limits, for a disk that has just lost the given free space.
func checkLimits(t *testing.T, w *Watcher, lost uint64) {
	t.Helper()
	w.trackRuns(lost)
	for _, usage := range w.usage {
		usage.nextWalk = time.Time{}
	}
	if err := w.enforceLimits(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestARunIsWarnedNearItsLimitAndEndedOverIt(t *testing.T) {
	watcher, runner := newWatcher(t)
	agent := runner.start("parent", t.TempDir(), 10*mib)
	subagent := runner.start("child", agent.SpaceDir, 10*mib)
	subagent.Subagent = true

	work := runner.write(agent.SpaceDir, "work", 9*mib)
	checkLimits(t, watcher, 9*mib)
	runner.wantKilled(map[string]string{})
	select {
	case warning := <-runner.warnings:
		if !strings.Contains(warning, "near its disk limit of 10 MiB") {
			t.Errorf("the warning is %q", warning)
		}
	case <-time.After(time.Minute):
		t.Fatal("the agent was not warned")
	}

	temporary := runner.write(subagent.TempDir, "scratch", 2*mib)
	checkLimits(t, watcher, 2*mib)
	runner.wantKilled(map[string]string{"parent": run.CodeLimit, "child": run.CodeLimit})
	if _, err := os.Stat(temporary); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the temporary file was not deleted: %v", err)
	}
	if _, err := os.Stat(work); err != nil {
		t.Errorf("the run's work was touched: %v", err)
	}
}

func TestOnlyAnAdoptedRunIsMeasuredWhileTheDiskLosesNothing(t *testing.T) {
	watcher, runner := newWatcher(t)
	for _, runID := range []string{"own", "adopted"} {
		agent := runner.start(runID, t.TempDir(), mib)
		agent.Adopted = runID == "adopted"
		runner.write(agent.SpaceDir, "large", 2*mib)
	}

	checkLimits(t, watcher, 0)
	runner.wantKilled(map[string]string{"adopted": run.CodeLimit})
}

func TestAShortageEndsOnlyTheHeaviestWriters(t *testing.T) {
	for name, test := range map[string]struct {
		floor uint64
		want  map[string]string
	}{
		"runs filled the disk":     {floor: 4 * mib, want: map[string]string{"most": run.CodeDiskFull, "over half": run.CodeDiskFull}},
		"something else filled it": {floor: 64 * mib, want: map[string]string{}},
	} {
		t.Run(name, func(t *testing.T) {
			watcher, runner := newWatcher(t)
			watcher.floor = test.floor
			for runID, size := range map[string]int{"most": 8 * mib, "over half": 5 * mib, "under half": 3 * mib} {
				runner.write(runner.start(runID, t.TempDir(), 0).SpaceDir, "output", size)
			}

			watcher.trackRuns(0)
			runner.must(watcher.endHeaviestWriters(t.Context()))
			runner.wantKilled(test.want)
		})
	}
}
