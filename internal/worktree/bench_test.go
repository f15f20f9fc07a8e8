package worktree_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// BenchmarkProvision times a tree of Go's own sources and its first status, in turns with git's way to get one.
func BenchmarkProvision(b *testing.B) {
	for _, kind := range []string{"ext4", "xfs", "btrfs"} {
		b.Run(kind, func(b *testing.B) { benchmarkProvision(b, mount(b, kind, "8G")) })
	}
}

func benchmarkProvision(b *testing.B, dir string) {
	check := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	sh := func(script string) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), gitEnv...), os.Stderr
		check(cmd.Run())
	}
	sh("cp -rL $(go env GOROOT) app; chmod -R u+w app; cd app; git init -q; git add -f .; git -c gc.auto=0 commit -qm all; git repack -adq --window=0")
	sources := []run.Source{{Location: filepath.Join(dir, "app"), Ref: "HEAD"}}
	box, err := sandbox.Open(b.Context(), sandbox.Config{DataDir: dir})
	check(err)
	managers := map[string]*worktree.Manager{}
	for name, size := range map[string]int{"empty": 0, "ready": 1} {
		m, err := worktree.Open(filepath.Join(dir, name), "auto", box)
		check(err)
		defer func() { check(m.Close()) }()
		m.PoolSize, managers[name] = size, m
		_, err = m.Provision(b.Context(), "first", sources)
		check(err)
	}
	times := map[string][]time.Duration{}
	measure := func(name string, work func()) {
		sh("until ls ready/pool/*/*/tree >/dev/null 2>&1; do sleep 0.1; done; sync -f .")
		start := time.Now()
		work()
		times[name] = append(times[name], time.Since(start))
	}
	for i := 0; b.Loop(); i++ {
		id := fmt.Sprint("s", i)
		measure("git", func() { sh("git -C app worktree add -q --detach ../" + id) })
		for name, m := range managers {
			measure(name, func() { _, err := m.Provision(b.Context(), id, sources); check(err) })
			measure(name+"-status", func() { sh("git --no-optional-locks -C " + name + "/spaces/" + id + "/work/app status -s") })
		}
		measure("save", func() { _, err := managers["ready"].Save(b.Context(), id, id, credit); check(err) })
	}
	for name, list := range times {
		slices.Sort(list)
		b.ReportMetric(list[len(list)/2].Seconds()*1000, name+"-ms")
	}
}
