//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// landAndSync measures `dispatch sync` and `dispatch land` in a repo of 10,000 files, on work of three commits and one uncommitted file,
// after the user has made one commit. The baselines do the same by hand in a second clone, with the work on a branch.
func landAndSync(l *lab) []result {
	const work = `id=$(date +%s%N); for i in 1 2 3; do echo $i > work-$id-$i; git add .; git commit -qm "Step $i"; done; echo more >> work-$id-1`
	steps := []scripted.Step{{Shell: work}, done}
	s := l.serve(l.bin, l.dir, scripted.New(scripted.Script{Scenes: []scripted.Scene{{Steps: steps}}}))
	ours, plain := filepath.Join(l.dir, "ours"), filepath.Join(l.dir, "plain")
	for _, repo := range []string{ours, plain} {
		l.git(l.dir, "clone", "--quiet", l.generatedRepo(10_000), repo)
	}
	commitAsUser := func(repo string, round int) {
		check(os.WriteFile(filepath.Join(repo, "mine"), fmt.Appendln(nil, round), 0o600))
		l.git(repo, "add", "mine")
		l.git(repo, "commit", "--quiet", "--message", "Mine")
	}

	var syncs, rebases, lands, merges []time.Duration
	for round := range 7 {
		runID := s.submit(ours)
		s.await(runID)
		commitAsUser(ours, round)
		s.settle()
		syncs = append(syncs, timed(func() { output(s.dispatch(ours, "sync", runID)) }))
		lands = append(lands, timed(func() { output(s.dispatch(ours, "land", runID)) }))

		commitAsUser(plain, round)
		l.git(plain, "switch", "--quiet", "--force-create", "work", "main~")
		output(l.command(plain, "sh", "-ec", work))
		s.settle()
		rebases = append(rebases, timed(func() { l.git(plain, "rebase", "--quiet", "--autostash", "main") }))
		l.git(plain, "commit", "--quiet", "--all", "--message", "The rest")
		l.git(plain, "switch", "--quiet", "main")
		merges = append(merges, timed(func() { l.git(plain, "merge", "--quiet", "--no-ff", "--no-edit", "work") }))
	}
	return []result{
		compare("sync, beside git rebase --autostash", syncs, rebases, 5),
		compare("land, beside git merge", lands, merges, 5),
	}
}
