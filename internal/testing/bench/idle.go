//go:build linux

package main

import (
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"time"
)

// releasedCommit is the release that today's programs are compared with.
const releasedCommit = "ee1d3b78e5b0f9b9600830d5ac4e072b0a345c8b"

// idleMemory compares the memory of an installation that has been idle for a minute since its one run with that of the release.
// It also times the next run, which has to take back the memory that was released.
func idleMemory(l *lab) []result {
	const mebibyte = 1 << 20
	build := filepath.Join(filepath.Dir(l.bin), "scripts", "build-release")
	if _, err := exec.LookPath(build); err != nil {
		return []result{{measure: "idle memory", verdict: "not run: it needs the programs in the checkout's bin, to build the release beside them"}}
	}
	released := output(exec.CommandContext(l.ctx, build, releasedCommit))
	repo := l.generatedRepo(1)
	ours := l.serve(l.bin, l.dir, says(done))
	theirs := l.serve(released, l.dir, says(done))
	for _, s := range []*server{ours, theirs} {
		output(s.dispatch(repo, "run", task))
		s.settle()
	}
	l.sleep(time.Minute)

	measure := func(name, sum string) (line result, ratio float64) {
		amount := func(p process) float64 { return p.rollupBytes(sum) / mebibyte }
		now := usageOf(ours.process().family(), amount)
		before := usageOf(theirs.process().family(), amount)
		log.Printf("idle: %s in MiB: %v; the release: %v", sum, now, before)
		ratio = now.total() / before.total()
		return result{
			measure:  name,
			ours:     fmt.Sprintf("%.0f MiB", now.total()),
			baseline: fmt.Sprintf("%.0f MiB", before.total()),
			ratio:    fmt.Sprintf("%.2f", ratio),
		}, ratio
	}
	all, ratio := measure("idle memory (PSS), against the release", "Pss")
	all.target = "at most 0.6"
	all.verdict = verdict(ratio <= 0.6)
	anonymous, _ := measure("of that, what is not the programs' own files", "Pss_Anon")

	start := func() []time.Duration {
		defer ours.settle()
		began := time.Now()
		return []time.Duration{ours.await(ours.submit(repo)).StartedAt.Sub(began)}
	}
	return []result{all, anonymous, withoutTarget("API request to agent process after that minute, against the next", start(), start())}
}
