//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// editing returns a model that takes the given number of steps, of which every second one adds to three files.
func editing(steps int) *scripted.Model { return scripted.New(editingScript(steps)) }

func editingScript(steps int) scripted.Script {
	var script []scripted.Step
	for i := range steps {
		command := fmt.Sprintf("echo %d", i)
		if i%2 == 0 {
			command = fmt.Sprintf("for name in one two three; do echo %d >> $name.txt; done", i)
		}
		script = append(script, scripted.Step{Shell: command})
	}
	return scripted.Script{Scenes: []scripted.Scene{{When: task, Steps: script}, {When: forkTask, Steps: []scripted.Step{done}}}}
}

// forgetful follows a script, and unlike a scripted.Model keeps no requests. Those of many long runs would fill the memory.
func forgetful(script scripted.Script) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { scripted.New(script).ServeHTTP(w, r) })
}

const forkTask = "Take another way."

// slowModel answers after a delay, and notes when it was first and last asked.
type slowModel struct {
	http.Handler
	delay       time.Duration
	mu          sync.Mutex
	first, last time.Time
}

func (m *slowModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.last = time.Now()
	if m.first.IsZero() {
		m.first = m.last
	}
	m.mu.Unlock()
	time.Sleep(m.delay)
	m.Handler.ServeHTTP(w, r)
}

// span returns when the model was first and last asked, and forgets both.
func (m *slowModel) span() (first, last time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first, last = m.first, m.last
	m.first = time.Time{}
	return first, last
}

// longRun compares a run of 200 steps with the same in a space that has no repo, and so takes no checkpoints.
func longRun(l *lab) []result {
	model := &slowModel{Handler: editing(200), delay: 300 * time.Millisecond}
	s := l.serve(l.bin, l.dir, model)
	measure := func(repos ...run.Source) []time.Duration {
		defer s.settle()
		s.await(must(client.Post[run.Log](s.ctx, s.api, "runs", api.Submission{
			Request: run.Request{Repos: repos, Prompt: task},
			Caller:  api.Caller{Keys: credential.Set{{Provider: run.Anthropic, Key: modelKey, BaseURL: s.modelURL}}},
		})).ID)
		first, last := model.span()
		return []time.Duration{last.Sub(first)}
	}
	return []result{compare("200 steps at 300 ms, against the same without checkpoints", measure(run.Source{Location: l.goRepo()}), measure(), 1.03)}
}

// forkStart measures a fork from the middle of a run, up to its first model request. The baseline is `git worktree add`.
func forkStart(l *lab) []result {
	model := &slowModel{Handler: editing(20)}
	s := l.serve(l.bin, l.dir, model)
	repo := l.goRepo()
	original := s.await(s.submit(repo))
	fork := func() time.Duration {
		for len(must(filepath.Glob(s.api.Home.Path("pool/*/*")))) < worktree.DefaultPoolSize {
			s.sleep(50 * time.Millisecond)
		}
		s.settle()
		model.span()
		began := time.Now()
		output(s.dispatch(repo, "fork", original.ID, "--step", "10", forkTask))
		first, _ := model.span()
		return first.Sub(began)
	}
	worktreeAdd := func() time.Duration {
		s.settle()
		return timed(func() { l.git(repo, "worktree", "add", "--quiet", "--detach", must(os.MkdirTemp(l.dir, "tree"))) })
	}
	samples := interleave(3, fork, worktreeAdd)
	return []result{compare("fork to first request, with a tree ready", samples[0], samples[1], 0.2)}
}

// stepStorage compares what the checkpoints and the recording of 1,000 steps take with those of 100.
func stepStorage(l *lab) []result {
	stored := func(steps int) float64 {
		s := l.serve(l.bin, l.dir, editing(steps))
		defer s.stop()
		s.await(s.submit(l.goRepo()))
		parts := must(client.Get[api.Disk](s.ctx, s.api, "disk")).Parts
		return float64(parts[slices.IndexFunc(parts, func(part api.Use) bool { return part.Name == "checkpoints" })].Bytes)
	}
	long, short := stored(1000), stored(100)
	return []result{{
		measure:  "storage for 1,000 steps, against 100",
		ours:     fmt.Sprintf("%.0f KB", long/1000),
		baseline: fmt.Sprintf("%.0f KB", short/1000),
		ratio:    fmt.Sprintf("%.2f", long/short),
		target:   "at most 11",
		verdict:  verdict(long/short <= 11),
	}}
}

// cpuOf returns the CPU time that this process, and the children that it has waited for, spend on some work.
func cpuOf(work func()) time.Duration {
	total := func() (sum time.Duration) {
		for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
			var used syscall.Rusage
			check(syscall.Getrusage(who, &used))
			sum += time.Duration(used.Utime.Nano() + used.Stime.Nano())
		}
		return sum
	}
	before := total()
	work()
	return total() - before
}

// checkpointCPU compares a checkpoint of three changed files with `git add -A` and `git write-tree` on the same change.
func checkpointCPU(l *lab) []result {
	box := must(sandbox.Open(l.ctx, sandbox.Config{DataDir: l.dir, Shim: filepath.Join(l.bin, "dispatch-shim")}))
	trees := must(worktree.Open(l.dir, worktree.BackendCopy, box))
	trees.PoolSize = 0
	l.onClose(func() { check(trees.Close()) })

	var results []result
	for i, repo := range []string{l.goRepo(), l.generatedRepo(150_000)} {
		space := must(trees.Provision(l.ctx, fmt.Sprint(i), []run.Source{{Location: repo, Ref: "HEAD"}}))
		recorder := trees.Record(fmt.Sprint(i), nil, worktree.Credit{})
		l.onClose(recorder.Close)
		files := strings.Split(l.git(repo, "ls-files", "-z", "*.go", "*.js"), "\x00")
		private := "GIT_INDEX_FILE=" + filepath.Join(l.dir, fmt.Sprint("index", i))
		stage := func(commands ...[]string) {
			for _, args := range commands {
				cmd := l.command(space.Dir, "git", args...)
				cmd.Env = append(cmd.Env, private)
				output(cmd)
			}
		}
		checkpoint := func() {
			_, changed, err := recorder.Take(l.ctx, false)
			if check(err); !changed {
				check(errors.New("a checkpoint found no change"))
			}
		}
		// Git reads a file again that is as new as its index.
		l.sleep(time.Second)
		stage([]string{"read-tree", "HEAD"}, []string{"add", "-A"}, []string{"write-tree"})
		checkpoint()

		round := 0
		samples := interleave(9, func() time.Duration {
			round++
			for part := range 3 {
				check(os.WriteFile(filepath.Join(space.Dir, files[part*len(files)/3+round]), fmt.Appendln(nil, "edited", round), 0o600))
			}
			return cpuOf(checkpoint)
		}, func() time.Duration {
			return cpuOf(func() { stage([]string{"add", "-A"}, []string{"write-tree"}) })
		})
		count := strings.Count(l.git(repo, "ls-files", "-z"), "\x00")
		results = append(results, compare(fmt.Sprintf("CPU for a checkpoint of three files among %d", count), samples[0], samples[1], 0.5))
	}
	return results
}
