package worktree

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// This file reads what a repo provides for agents. It is always read from a mirror, at the commit that the space started from,
// and for a pull request at the source's default branch. So neither an agent nor a stranger can change it.

// maxOverrideBytes bounds the uncommitted settings that a manifest keeps.
const maxOverrideBytes = 2 << 20

// settingsCommit returns the commit whose settings apply to a tree.
func settingsCommit(base, defaultBranchTip string, pull bool) string {
	if pull {
		return defaultBranchTip
	}
	return base
}

func (m *Manager) setupOf(ctx context.Context, r repo) (agentsetup.Setup, error) {
	return m.mirrors.Setup(ctx, r.Mirror, settingsCommit(r.Work.Base, r.Origin.Commit, r.Pull), r.Overrides)
}

// RepoSetup returns what a tree's repo provides for agents. pull says that the tree was made for a pull request.
func (m *Manager) RepoSetup(ctx context.Context, tree Tree, pull bool) (agentsetup.Setup, error) {
	tree.repo.Pull = pull
	return m.setupOf(ctx, tree.repo)
}

// SourceSetups returns the top folder or the URL of a source, and what a new space would get from it now. For a checkout it also
// returns the set-up as it is on disk, so that the owner can accept a change before committing it.
func (m *Manager) SourceSetups(ctx context.Context, src run.Source) (location string, setups []agentsetup.Setup, err error) {
	id, start, err := m.updateMirror(ctx, src)
	if err != nil {
		return "", nil, err
	}
	committed, committedErr := m.mirrors.Setup(ctx, id, start.Commit, nil)
	if !start.Checkout || (src.Ref != "" && src.Ref != "HEAD") {
		return start.Location, []agentsetup.Setup{committed}, committedErr
	}

	// A mistake in the commit's file is no obstacle if the file on disk has mended it.
	overrides, err := readOverrides(start.Location, agentsetup.GrantingFiles)
	if err != nil {
		return "", nil, err
	}
	onDisk, err := m.mirrors.Setup(ctx, id, start.Commit, overrides)
	return start.Location, []agentsetup.Setup{committed, onDisk}, err
}

// readOverrides reads those of the paths in dir that are part of a repo's set-up.
func readOverrides(dir string, paths []string) (mirror.Overrides, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()

	overrides := mirror.Overrides{}
	total := 0
	for _, name := range paths {
		if !agentsetup.Wanted(name) || !agentsetup.IsText(name) {
			continue
		}
		content := bytes.NewBuffer([]byte{})
		if _, err := disk.CopyPlain(content, root.OpenFile, name, agentsetup.MaxFileBytes+1); err != nil {
			overrides[name] = nil
			continue
		}
		overrides[name] = content.Bytes()
		if total += content.Len(); total > maxOverrideBytes {
			return nil, run.Invalidf("the uncommitted instructions and settings for agents are over the limit of %d MiB: commit them", maxOverrideBytes>>20)
		}
	}
	return overrides, nil
}

// preparation returns a tree's setup command and the paths to carry into it. The source's own win over the repo's file.
func (m *Manager) preparation(ctx context.Context, src run.Source, location string, file teamfile.RepoFile) (setup string, carry []string, err error) {
	setup = cmp.Or(src.Setup, file.Setup)
	if len(src.Carry) > 0 || len(file.Carry) == 0 {
		return setup, src.Carry, nil
	}
	var accepted environment.Grants
	if m.Accepted != nil && !src.IsPull() {
		if accepted, err = m.Accepted(ctx, m.scope, location); err != nil {
			return "", nil, err
		}
	}
	return setup, environment.Carry(file, accepted), nil
}

// PristineCopy returns a folder with the files of the commit from which a tree's settings are read. No agent can change it,
// so a program that holds a secret can be started from there. It is made at the first call.
func (m *Manager) PristineCopy(ctx context.Context, space Space, tree Tree, pull bool) (string, error) {
	commit := settingsCommit(tree.Base, tree.repo.Origin.Commit, pull)
	dir := filepath.Join(space.Root, "pristine", tree.Name+"-"+run.ShortID(commit))
	release, err := m.peeks.Take(ctx, dir)
	if err != nil {
		return "", err
	}
	defer release()
	if source.IsRealDir(dir) {
		return dir, nil
	}

	scratch, err := m.bin.Scratch()
	if err != nil {
		return "", err
	}
	defer m.bin.Release(scratch)
	files := filepath.Join(scratch, treeName)
	if err := errors.Join(os.Mkdir(files, 0o700), os.MkdirAll(filepath.Dir(dir), 0o700)); err != nil {
		return "", err
	}
	if commit != "" {
		if err := m.mirrors.Export(ctx, tree.repo.Mirror, commit, files, filepath.Join(scratch, "index")); err != nil {
			return "", fmt.Errorf("copy the starting commit of %s: %w", tree.Name, err)
		}
	}
	return dir, os.Rename(files, dir)
}
