package worktree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Job is one run of a source's setup command.
type Job struct {
	// Scope is what WithScope was given.
	Scope string
	// Dir is the tree, and the working directory. Cache is for the package caches that go with it, and may not exist yet.
	// Only these two must be writable.
	Dir, Cache string
	Command    string
	// ReadOnly is what a sandbox must mount for git to work in the tree.
	ReadOnly []string
}

type scopeKey struct{}

// WithScope says for whom Provision and Refresh work. Scopes share no tree that has carried folders or a setup.
func WithScope(ctx context.Context, scope string) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope)
}

func scopeOf(ctx context.Context) string {
	scope, _ := ctx.Value(scopeKey{}).(string)
	return scope
}

// finishSetup runs the setup commands that a space's trees still need, where the trees will stay.
func (m *Manager) finishSetup(ctx context.Context, mf manifest) error {
	for i, r := range mf.Repos {
		if !r.SetupDue {
			continue
		}
		if err := m.setUp(ctx, Job{Scope: scopeOf(ctx), Cache: filepath.Join(m.root(mf.Space), cacheFolder), Command: r.Setup}, filepath.Join(m.root(mf.Space), workFolder), mf.Repos, i); err != nil {
			return err
		}
		mf.Repos[i].SetupDue = false
		if err := writeJSON(filepath.Join(m.root(mf.Space), manifestFile), mf); err != nil {
			return err
		}
	}
	return nil
}

// setUp runs a job in repos[top], which is in the folder work, and keeps what it writes from
// counting as an agent's: new files are ignored, and they and changed ones are noted in repos,
// so that later edits to them do count. Saved work that it overwrites is put back.
func (m *Manager) setUp(ctx context.Context, job Job, work string, repos []repo, top int) error {
	if m.Setup == nil {
		return errors.New("this server cannot run a setup command")
	}
	members := family(repos, repos[top])
	job.Dir, job.ReadOnly = filepath.Join(work, repos[top].Work.Name), m.describe(manifest{Repos: members}).ReadOnly
	launch := m.launcher(sandbox.Policy{Dir: job.Dir, Writable: []string{job.Dir}, ReadOnly: job.ReadOnly})
	before, edits := map[string]footprint{}, map[string]map[string]string{}
	for _, r := range members {
		if dir := filepath.Join(work, r.Work.Name); source.IsRealDir(filepath.Join(dir, ".git")) {
			tree := git.Through(launch, dir).With("GIT_DIR=.git")
			var err error
			if before[r.Work.Name], err = takeFootprint(ctx, tree); err != nil {
				return err
			}
			if edits[r.Work.Name], err = savedEdits(ctx, tree, dir, r.State); err != nil {
				return err
			}
		}
	}
	if err := m.Setup(ctx, job); err != nil {
		return fmt.Errorf("the setup command of %s failed: %w", repos[top].Work.Location, err)
	}
	for i, r := range repos {
		dir := filepath.Join(work, r.Work.Name)
		if earlier, ok := before[r.Work.Name]; ok && source.IsRealDir(dir) {
			if err := putBack(ctx, earlier.tree, dir, r.State, edits[r.Work.Name]); err != nil {
				return fmt.Errorf("put back the saved work that the setup command overwrote in %s: %w", r.Work.Location, err)
			}
			left, err := earlier.growth(ctx)
			if err == nil && len(left.added) > 0 {
				err = script(ctx, launch, ignoreRules(left.added), nil, `mkdir -p "$0/.git/info" && cat >> "$0/.git/info/exclude"`, dir)
			}
			if err != nil {
				return fmt.Errorf("see what the setup command left in %s: %w", r.Work.Location, err)
			}
			repos[i].Prepared = digests(dir, slices.Concat(left.changed, left.added))
		}
	}
	return nil
}

// namesItself reports whether a draft holds its own path, as a Python virtual environment does, so
// that a move would break it.
func (m *Manager) namesItself(ctx context.Context, d *draft) (bool, error) {
	var found strings.Builder
	err := script(ctx, m.launcher(sandbox.Policy{Dir: filepath.Join(d.dir, treeName), ReadOnly: []string{d.dir}}), "", &found,
		`{ find . -lname "*$0*" -print; grep -rlsF -D skip -e "$0" .; test $? -le 1 || echo unsure; } | head -n 1`, filepath.Base(d.dir))
	return found.Len() > 0, err
}

func script(ctx context.Context, launch git.Launcher, stdin string, stdout io.Writer, text, arg string) error {
	cmd, err := launch(ctx, nil, "sh", "-c", text, arg)
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, run.Clip(stderr.String(), 2048))
	}
	return nil
}
