//go:build linux

package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// overheadLimit is what a host may add to a step.
	overheadLimit = 50 * time.Millisecond
	// modelLatency is the mean time that the model takes for a step. Each takes up to a quarter more or less, so that runs do not march in step.
	modelLatency = 2 * time.Second
	// Each number of runs is measured for stageLength, and on until it has taken minStageSteps.
	stageLength   = 6 * time.Second
	minStageSteps = 7
)

// pacedModel answers after about modelLatency. It times each gap between its reply to a run and that run's next request,
// in which lies all that Dispatch and the agent do for a step. It tells runs apart by their keys.
type pacedModel struct {
	next http.Handler

	mu       sync.Mutex
	answered map[string]time.Time
	requests map[string]int
	gaps     []time.Duration
}

func (m *pacedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("X-Api-Key")
	m.mu.Lock()
	m.requests[key]++
	if answered, found := m.answered[key]; found {
		m.gaps = append(m.gaps, time.Since(answered))
	}
	m.mu.Unlock()

	time.Sleep(modelLatency*3/4 + rand.N(modelLatency/2))
	m.next.ServeHTTP(w, r)

	m.mu.Lock()
	m.answered[key] = time.Now()
	m.mu.Unlock()
}

// working counts the runs that are past their first step, in which an agent still starts up.
func (m *pacedModel) working() (runs int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, requests := range m.requests {
		if requests >= 2 {
			runs++
		}
	}
	return runs
}

// takeGaps returns the gaps since its last call.
func (m *pacedModel) takeGaps() []time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	gaps := m.gaps
	m.gaps = nil
	return gaps
}

// ramp is a server that is given more and more runs, which keep working until it stops.
type ramp struct {
	*server
	model   *pacedModel
	adapter run.Adapter
	runs    int
}

func newRamp(l *lab, adapter run.Adapter, settings ...string) *ramp {
	model := &pacedModel{next: forgetful(editingScript(1000)), answered: map[string]time.Time{}, requests: map[string]int{}}
	settings = append(settings, "DISPATCH_TOTAL_MEMORY=10G", "DISPATCH_TOTAL_PROCESSES=12000")
	return &ramp{server: l.serve(l.bin, l.dir, model, settings...), model: model, adapter: adapter}
}

// gapsWith adds runs until that many are working, and returns the gaps of one stage.
func (r *ramp) gapsWith(runs int) []time.Duration {
	request := run.Request{Repos: []run.Source{{Location: r.generatedRepo(100), Ref: "HEAD"}}, Prompt: task, Choice: run.Choice{Adapter: r.adapter}}
	for ; r.runs < runs; r.runs++ {
		r.submitAs(fmt.Sprint(modelKey, "-", r.runs), request)
	}
	for r.model.working() < runs {
		r.sleep(250 * time.Millisecond)
		r.requireNoFailure()
	}
	r.model.takeGaps()
	began := time.Now()
	var gaps []time.Duration
	for time.Since(began) < stageLength || len(gaps) < minStageSteps {
		r.sleep(time.Second)
		r.requireNoFailure()
		gaps = append(gaps, r.model.takeGaps()...)
	}
	log.Printf("capacity: %d runs on %s: %.1f steps a second, each with a gap of %.0f ms, p95 %.0f ms",
		runs, r.adapter, float64(len(gaps))/time.Since(began).Seconds(), millis(median(gaps)), millis(percentile(gaps, 95)))
	return gaps
}

func (r *ramp) requireNoFailure() {
	for _, failed := range must(client.Get[[]run.Log](r.ctx, r.api, "runs?status="+string(run.Errored))) {
		check(fmt.Errorf("a run failed: %s", failed.Summary))
	}
}

// sustained goes through the stages until the median gap, less the agent's own part of it, passes the limit.
func (r *ramp) sustained(measure string, alone, agentsOwn time.Duration, stages ...int) result {
	defer r.stop()
	line := result{measure: measure, ours: "fewer than " + fmt.Sprint(stages[0]), baseline: fmt.Sprintf("one run: %.0f ms", millis(alone-agentsOwn))}
	for _, runs := range stages {
		gaps := r.gapsWith(runs)
		overhead := median(gaps) - agentsOwn
		if overhead > overheadLimit {
			line.verdict = fmt.Sprintf("%d runs: %.0f ms", runs, millis(overhead))
			return line
		}
		line.ours = fmt.Sprintf("%d runs: %.0f ms, p95 %.0f", runs, millis(overhead), millis(percentile(gaps, 95)-agentsOwn))
	}
	line.verdict = "no more were tried"
	return line
}

// capacity finds how many working runs one host sustains before its overhead for a step passes 50 ms.
//
// On the harness, the whole gap between two model calls counts as overhead. On Claude Code, what a lone run's gap has
// beyond that of a lone harness run is the agent's own, and does not count. Its slowing down under load does.
func capacity(l *lab) []result {
	harness := newRamp(l, run.Builtin)
	harnessAlone := median(harness.gapsWith(1))
	results := []result{harness.sustained("working runs within 50 ms a step, harness", harnessAlone, 0, 25, 50, 100, 125, 150, 200, 250)}

	const measure = "working runs within 50 ms a step, Claude Code"
	agents := filepath.Join(filepath.Dir(l.bin), ".tools", "agents", "node_modules", ".bin")
	if _, err := os.Stat(filepath.Join(agents, "claude")); err != nil {
		return append(results, result{measure: measure, verdict: "not run: it needs the programs in the checkout's bin, and scripts/install-agents"})
	}
	claude := newRamp(l, run.Claude, "PATH="+agents+":"+os.Getenv("PATH"))
	claudeAlone := median(claude.gapsWith(1))
	return append(results, claude.sustained(measure, claudeAlone, max(claudeAlone-harnessAlone, 0), 10, 20, 30, 40, 50))
}
