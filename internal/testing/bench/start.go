//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree"
)

// starter is a server that is timed from the start of `dispatch run` to its model's first request.
type starter struct {
	*server
	repo  string
	asked chan time.Time
}

// newStarter starts a server and makes one untimed run on the repo, so that its mirror exists.
func newStarter(l *lab, dir, repo string) *starter {
	s := newIdleStarter(l, dir, repo)
	s.measure()
	return s
}

// newIdleStarter is newStarter without the run.
func newIdleStarter(l *lab, dir, repo string) *starter {
	s := &starter{repo: repo, asked: make(chan time.Time, 1)}
	model := says(done)
	s.server = l.serve(l.bin, dir, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.asked <- time.Now():
		default:
		}
		model.ServeHTTP(w, r)
	}))
	return s
}

// measure times one run up to its first model request. It then waits until the pool of ready worktrees is full again.
func (s *starter) measure() time.Duration {
	cmd := s.dispatch(s.repo, "run", task)
	return s.measureBy(func() { output(cmd) })
}

// measureBy is measure for any way to make a run. That must return only when the run has ended.
func (s *starter) measureBy(runToEnd func()) time.Duration {
	began := time.Now()
	runToEnd()
	s.awaitPool(worktree.DefaultPoolSize)
	s.settle()
	if len(s.asked) == 0 {
		check(errors.New("a run ended without asking its model"))
	}
	return (<-s.asked).Sub(began)
}

// awaitPool returns once at least that many worktrees are ready.
func (s *server) awaitPool(trees int) {
	for len(must(filepath.Glob(s.api.Home.Path("pool/*/*")))) < trees {
		if free, total, _ := disk.Room(string(s.api.Home)); worktree.TooFullForPool(free, total) {
			check(errors.New("the disk is too full for the server to keep ready worktrees: free some, or choose another folder with -dir"))
		}
		s.sleep(50 * time.Millisecond)
	}
}

// worktreeAdd returns the measure that is the baseline of a start: `git worktree add` into a new folder below dir.
func (l *lab) worktreeAdd(repo, dir string) func() time.Duration {
	return func() time.Duration {
		defer syscall.Sync()
		tree := must(os.MkdirTemp(dir, "tree"))
		return timed(func() { l.git(repo, "worktree", "add", "--quiet", "--detach", tree) })
	}
}

// measureEmpty is like measure, but first moves the ready worktrees away so that the run has to build its own.
func (s *starter) measureEmpty() time.Duration {
	aside := must(os.MkdirTemp(filepath.Dir(string(s.api.Home)), "taken"))
	check(os.Rename(s.api.Home.Path("pool"), filepath.Join(aside, "pool")))
	return s.measure()
}

// start measures a run in a new space on one kind of filesystem, with a worktree ready in the pool and without.
// The baseline is `git worktree add`.
func start(l *lab, kind string, emptyLimit float64) []result {
	dir, err := l.filesystem(kind)
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return []result{{measure: "run to first request, " + kind, verdict: "not run: it needs root or passwordless sudo, mkfs and the kernel's support: " + reason}}
	}
	repo := l.goRepo()
	s := newStarter(l, dir, repo)
	samples := interleave(3, s.measure, s.measureEmpty, l.worktreeAdd(repo, dir))
	measure := fmt.Sprintf("run to first request, %d files, %s, pool ", strings.Count(l.git(repo, "ls-files", "-z"), "\x00"), kind)
	return []result{
		compare(measure+"ready", samples[0], samples[2], 0.1),
		compare(measure+"empty", samples[1], samples[2], emptyLimit),
	}
}

// large checks that a run starts about as fast in a repo with ten times the files.
func large(l *lab) []result {
	samples := interleave(3, newStarter(l, l.dir, l.generatedRepo(150_000)).measure, newStarter(l, l.dir, l.generatedRepo(15_000)).measure)
	return []result{compare("run to first request, 150,000 files against 15,000", samples[0], samples[1], 1.5)}
}
