//go:build linux

package main

import (
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"
)

// stepCPU compares the CPU time that dispatchd and Temporal spend on a step around step 1,000 with that around step 100.
func stepCPU(l *lab) []result {
	const early, late, around = 100, 1000, 50
	model := forgetful(editingScript(late + around))

	var mu sync.Mutex
	var servers []process
	var used []float64 // CPU seconds so far, at the start of each step
	var lastBytes int64
	s := l.serve(l.bin, l.dir, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		used = append(used, usageOf(servers, process.cpuSeconds).total())
		lastBytes = r.ContentLength
		mu.Unlock()
		model.ServeHTTP(w, r)
	}))
	s.settle()
	mu.Lock()
	servers = s.process().family()
	mu.Unlock()
	s.await(s.submit(l.generatedRepo(1000)))

	mu.Lock()
	defer mu.Unlock()
	if len(used) != late+around+1 {
		check(fmt.Errorf("%d steps made %d requests", late+around, len(used)))
	}
	log.Printf("stepcpu: the last request had %d KB", lastBytes/1000)
	at := func(step int) time.Duration {
		seconds := (used[step+around] - used[step-around]) / (2 * around)
		return time.Duration(seconds * float64(time.Second))
	}
	ratio := at(late).Seconds() / at(early).Seconds()
	return []result{{
		measure:  "server CPU for a step, at step 1,000 against 100",
		ours:     fmt.Sprintf("%.1f ms", millis(at(late))),
		baseline: fmt.Sprintf("%.1f ms", millis(at(early))),
		ratio:    fmt.Sprintf("%.2f", ratio),
		target:   "at most 1.4",
		verdict:  verdict(ratio <= 1.4),
	}}
}
