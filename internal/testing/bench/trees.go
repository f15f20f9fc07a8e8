//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/worktree"
)

// The rows in this file use the repo of the Go toolchain, on the filesystem of the lab's folder.

// manySpaces is how many spaces the rows of a burst and of the disk make.
const manySpaces = 10

// warmStarts measures a start with a worktree ready, through each interface.
func warmStarts(l *lab) []result {
	repo := l.goRepo()
	s := newIdleStarter(l, l.dir, repo)
	detached := func() time.Duration {
		cmd := s.dispatch(repo, "run", "--detach", task)
		return s.measureBy(func() { s.await(output(cmd)) })
	}
	byAPI := func() time.Duration { return s.measureBy(func() { s.await(s.submit(repo)) }) }
	// Parking the earlier spaces is background work, which would fall into some samples and not others.
	s.restartWith("DISPATCH_PARK_AFTER=0")
	s.measure()
	samples := interleave(5, s.measure, detached, byAPI, l.worktreeAdd(repo, l.dir))
	return []result{
		compare("warm start, by run", samples[0], samples[3], 0.05),
		compare("warm start, by run --detach", samples[1], samples[3], 0.05),
		compare("warm start, by the API", samples[2], samples[3], 0.05),
	}
}

// firstRun measures the first run that a server makes on the repo. The server has made one on another repo before.
func firstRun(l *lab) []result {
	repo := l.goRepo()
	first := func() time.Duration {
		s := newStarter(l, l.dir, l.generatedRepo(1))
		defer s.stop()
		s.repo = repo
		return s.measure()
	}
	samples := interleave(3, first, l.worktreeAdd(repo, l.dir))
	return []result{compare("a repo's very first run, mirror included", samples[0], samples[1], 0.7)}
}

// tenAtOnce measures ten runs that are submitted together, up to the last one's first model request. No run gets a reply before that.
func tenAtOnce(l *lab) []result {
	repo := l.goRepo()
	var mu sync.Mutex
	var waiting int
	allAsked := make(chan struct{})
	lastAsked := make(chan time.Time, 1)
	model := says(done)
	s := l.serve(l.bin, l.dir, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		released := allAsked
		waiting++
		if waiting == manySpaces {
			lastAsked <- time.Now()
			close(allAsked)
			waiting = 0
			allAsked = make(chan struct{})
		}
		mu.Unlock()
		select {
		case <-released:
			model.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}))
	burst := func() time.Duration {
		began := time.Now()
		together(manySpaces, func() { s.await(s.submit(repo)) })
		elapsed := (<-lastAsked).Sub(began)
		s.awaitParked()
		s.awaitPool(manySpaces)
		s.settle()
		return elapsed
	}
	cold := burst()
	samples := interleave(3, burst, l.worktreeAdd(repo, l.dir))
	return []result{
		compare("10 at once, to the last start, after ten such spaces", samples[0], samples[1], 1),
		withoutTarget("10 at once, to the last start, on a new server", []time.Duration{cold}, samples[1]),
	}
}

// diskKept measures all that the worktrees take once ten tasks, one after the other, have each changed a line.
func diskKept(l *lab) []result {
	const limit = 3
	repo := l.goRepo()
	edit := scripted.Step{Shell: "echo 'One more line.' >> README.md"}
	s := l.serve(l.bin, l.dir, scripted.New(scripted.Script{Scenes: []scripted.Scene{{Steps: []scripted.Step{edit, done}}}}))
	var last string
	for range manySpaces {
		log := s.await(s.submit(repo))
		if len(log.Repos) != 1 || log.Repos[0].FilesChanged != 1 {
			check(errors.New("a task did not change its one file"))
		}
		last = log.SpaceID
	}
	s.awaitParked()
	s.awaitPool(worktree.DefaultPoolSize)
	s.settle()

	var kept int64
	for _, folder := range []string{"spaces", "pool", "mirrors", "saved", "trash"} {
		kept += must(disk.Size(l.ctx, s.api.Home.Path(folder)))
	}
	checkout := must(disk.Size(l.ctx, repo)) - must(disk.Size(l.ctx, filepath.Join(repo, ".git")))
	ratio := float64(kept) / float64(checkout)

	unpark := func() time.Duration { return timed(func() { output(s.dispatch(repo, "space", "unpark", last)) }) }
	samples := interleave(1, unpark, l.worktreeAdd(repo, l.dir))
	unparking := withoutTarget("bringing one of those spaces back", samples[0], samples[1])
	return []result{{
		measure:  "disk kept for ten one-line tasks, with the mirror and the pool",
		ours:     fmt.Sprintf("%d MiB", kept>>20),
		baseline: fmt.Sprintf("%d MiB", checkout>>20),
		ratio:    fmt.Sprintf("%.2f", ratio),
		target:   fmt.Sprint("at most ", limit),
		verdict:  verdict(ratio <= limit),
	}, unparking}
}

// awaitParked returns once every space is parked, and what they gave up is deleted. With copy-on-write none ever is.
func (s *server) awaitParked() {
	if must(client.Get[api.Status](s.ctx, s.api, "status")).Worktree != worktree.BackendCopy {
		check(errors.New("this row needs a folder on a filesystem without copy-on-write, such as ext4: choose one with -dir"))
	}
	parked := func(space string) bool {
		work, err := os.Stat(filepath.Join(space, "work"))
		return err == nil && !work.IsDir()
	}
	for {
		whole := slices.DeleteFunc(must(filepath.Glob(s.api.Home.Path("spaces/*"))), parked)
		if len(whole) == 0 && len(must(os.ReadDir(s.api.Home.Path("trash")))) == 0 {
			return
		}
		s.sleep(250 * time.Millisecond)
	}
}

// restartWith starts the server again with another setting.
func (s *server) restartWith(setting string) {
	s.stop()
	s.env = append(s.env, setting)
	s.start()
}

// withoutTarget is compare for a figure that is only reported.
func withoutTarget(measure string, ours, baseline []time.Duration) result {
	r := compare(measure, ours, baseline, 0)
	r.target = ""
	r.verdict = ""
	return r
}
