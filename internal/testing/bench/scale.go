//go:build linux

package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/store"
)

// liveRuns measures the memory and CPU that 200 runs use while they all wait for the model.
// It counts every process of the installation, including dispatchd and Temporal.
func liveRuns(l *lab) []result {
	const runs, window = 200, 30 * time.Second
	model := says(scripted.Step{Text: done.Text, Hold: "for ever"})
	repo := l.generatedRepo(1)
	s := l.serve(l.bin, l.dir, model)
	for started := 0; started < runs; started += 20 {
		together(20, func() { s.submit(repo) })
		for len(model.Requests()) < started+20 {
			l.sleep(50 * time.Millisecond)
		}
	}
	l.sleep(10 * time.Second)
	family := s.process().family()
	before := usageOf(family, process.cpuSeconds)
	l.sleep(window)
	cpu := usageOf(family, process.cpuSeconds)
	for program := range cpu {
		cpu[program] = (cpu[program] - before[program]) / window.Seconds() * 100
	}
	memory := usageOf(family, func(p process) float64 { return p.megabytes() / runs })
	live := must(client.Get[[]run.Log](l.ctx, s.api, "runs?status=running&limit=1000"))
	if len(live) != runs || len(model.Requests()) != runs {
		check(fmt.Errorf("%d of %d runs stayed alive, and made %d requests", len(live), runs, len(model.Requests())))
	}
	log.Printf("live: MB a run: %v\nlive: %% of a core: %v", memory, cpu)
	return []result{
		{measure: "200 waiting runs, memory", ours: fmt.Sprintf("%.1f MB a run", memory.total()), target: "at most 30 MB", verdict: verdict(memory.total() <= 30)},
		{measure: "200 waiting runs, CPU", ours: fmt.Sprintf("%.1f%% of a core", cpu.total()), target: "under 10%", verdict: verdict(cpu.total() < 10)},
	}
}

// history checks that starting the server and listing runs do not get slower as past runs pile up.
func history(l *lab) []result {
	many, few := withPast(l, 100_000), withPast(l, 10_000)
	restart := func(s *server) func() time.Duration {
		return func() time.Duration {
			defer s.stop()
			return timed(s.start)
		}
	}
	starts := interleave(7, restart(many), restart(few))
	list := func(s *server) func() time.Duration {
		s.start()
		s.settle()
		return func() time.Duration { return timed(func() { output(s.dispatch("/", "ls")) }) }
	}
	lists := interleave(31, list(many), list(few))
	return []result{
		compare("server start, 100,000 past runs against 10,000", starts[0], starts[1], 1.2),
		compare("dispatch ls, 100,000 past runs against 10,000", lists[0], lists[1], 1.2),
	}
}

// withPast returns a stopped server whose database has that many copies of a real run, each with its space and events.
func withPast(l *lab, runs int) *server {
	s := l.serve(l.bin, l.dir, says(scripted.Step{Text: "Done."}))
	runID := s.await(s.submit(l.generatedRepo(1))).ID
	s.stop()
	s.copyRun(runID, runs)
	return s
}

// copyRun stores that many copies of a run, each with its space and events, in the database of a stopped server.
func (s *server) copyRun(runID string, runs int) {
	l := s.lab
	db := s.openStore()
	defer db.Close()
	original := must(db.Run(l.ctx, runID))
	space := must(db.Space(l.ctx, original.SpaceID))
	var events []run.Event
	check(db.EachEvent(l.ctx, runID, func(e run.Event) { events = append(events, e) }))
	ids := make([]string, runs)
	for i := range ids {
		ids[i] = uuid.NewString()
	}
	slices.Sort(ids) // Inserting in key order is several times quicker.
	for batch := range slices.Chunk(ids, 1000) {
		check(db.Write(l.ctx, func(tx *store.Tx) error {
			for _, id := range batch {
				space.ID = id
				space.Name = "past-" + id
				original.ID = id
				original.ChainID = id
				original.SpaceID = id
				original.CreatedAt = original.CreatedAt.Add(-time.Second)
				check(tx.AddSpace(l.ctx, space))
				check(tx.AddRun(l.ctx, original))
				check(tx.Append(l.ctx, id, events...))
				check(tx.PutRun(l.ctx, original))
			}
			return nil
		}))
	}
}

func (s *server) openStore() *store.Store {
	for _, setting := range s.env {
		if address, found := strings.CutPrefix(setting, databaseSetting); found {
			return must(store.OpenPostgres(s.ctx, address))
		}
	}
	return must(store.OpenSQLite(s.ctx, s.api.Home.Path("dispatch.db")))
}
