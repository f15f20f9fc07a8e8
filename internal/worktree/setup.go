package worktree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Job is one run of a source's setup command.
type Job struct {
	// Scope is the value that the caller passed to Manager.For.
	Scope string
	// Dir is the tree, and the command's working directory. Cache is the folder for its package caches, and may not exist
	// yet. These two are all that must be writable.
	Dir, Cache string
	Command    string
	// ReadOnly is what a sandbox must mount for git to work in the tree.
	ReadOnly []string
	// Location is the repo's source, Setup is what the repo provides, and Pull says that the tree is a pull request's.
	Location string
	Setup    agentsetup.Setup
	Pull     bool
	// Output, if it is not nil, gets what the command prints.
	Output io.Writer
}

// finishSetup runs the setup commands that are still due in a space's trees, which are in their final place by now.
func (m *Manager) finishSetup(ctx context.Context, mf manifest) error {
	for i, r := range mf.Repos {
		if !r.SetupDue {
			continue
		}
		root := m.root(mf.Space)
		job := Job{Scope: m.scope, Cache: filepath.Join(root, cacheFolder), Command: r.Setup, Output: m.Output}
		if err := m.runSetup(ctx, job, filepath.Join(root, workFolder), mf.Repos, i); err != nil {
			return err
		}
		mf.Repos[i].SetupDue = false
		if err := writeManifest(filepath.Join(root, manifestFile), mf); err != nil {
			return fmt.Errorf("record that the setup command has run: %w", err)
		}
	}
	return nil
}

// runSetup runs a setup command in repos[top], which is in the folder work.
//
// What the command writes must not count as the agent's work. So its new files are added to .git/info/exclude, and the
// digests of its new and changed files are recorded in Prepared, by which a save can tell if the agent edits them later. If
// the command overwrites restored uncommitted work, that work is put back.
func (m *Manager) runSetup(ctx context.Context, job Job, work string, repos []repo, top int) error {
	if m.Setup == nil {
		return errors.New("this server cannot run a setup command")
	}
	members := withSubmodules(repos, repos[top])
	job.Dir = filepath.Join(work, repos[top].Work.Name)
	job.ReadOnly = m.describe(manifest{Repos: members}).ReadOnly
	job.Location = repos[top].Work.Location
	job.Pull = repos[top].Pull
	var err error
	if job.Setup, err = m.setupOf(ctx, repos[top]); err != nil {
		return err
	}
	launch := m.launcher(sandbox.Policy{Dir: job.Dir, Writable: []string{job.Dir}, ReadOnly: job.ReadOnly})
	// Both maps are keyed by the repo's name.
	before := map[string]treeStatus{}
	edits := map[string]map[string]string{}
	for _, r := range members {
		if dir := filepath.Join(work, r.Work.Name); source.IsRealDir(filepath.Join(dir, ".git")) {
			tree := git.Through(launch, dir).With("GIT_DIR=.git")
			var err error
			if before[r.Work.Name], err = readTreeStatus(ctx, tree); err != nil {
				return fmt.Errorf("read the status of %s before its setup: %w", r.Work.Location, err)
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
			if err := restoreEdits(ctx, earlier.tree, dir, r.State, edits[r.Work.Name]); err != nil {
				return fmt.Errorf("put back the saved work that the setup command overwrote in %s: %w", r.Work.Location, err)
			}
			left, err := earlier.changesSince(ctx)
			if err == nil && len(left.added) > 0 {
				err = runScript(ctx, launch, ignoreRules(left.added), nil, `mkdir -p "$0/.git/info" && cat >> "$0/.git/info/exclude"`, dir)
			}
			if err != nil {
				return fmt.Errorf("see what the setup command left in %s: %w", r.Work.Location, err)
			}
			repos[i].Prepared = digests(dir, slices.Concat(left.changed, left.added))
		}
	}
	return nil
}

// containsOwnPath reports whether a draft's files or symlinks mention its own path, as a Python virtual environment does.
// Moving such a tree would break it. If the search fails, the answer is yes.
func (m *Manager) containsOwnPath(ctx context.Context, d *draft) (bool, error) {
	var found strings.Builder
	err := runScript(ctx, m.launcher(sandbox.Policy{Dir: filepath.Join(d.dir, treeName), ReadOnly: []string{d.dir}}), "", &found,
		`{ find . -lname "*$0*" -print; grep -rlsF -D skip -e "$0" .; test $? -le 1 || echo unsure; } | head -n 1`, filepath.Base(d.dir))
	return found.Len() > 0, err
}

// runScript runs a shell script in the sandbox. The script gets arg as $0.
func runScript(ctx context.Context, launch git.Launcher, stdin string, stdout io.Writer, text, arg string) error {
	cmd, err := launch(ctx, nil, "sh", "-c", text, arg)
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, run.Clip(stderr.String(), 2048))
	}
	return nil
}
