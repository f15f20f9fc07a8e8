package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
)

// StandIn is a throwaway version of a space's trees, for a check. It has the files of the space's last save and the ignored ones,
// such as installed packages, and nothing that is written to it reaches the space.
//
// It is an overlay where the sandbox can mount one, which costs nothing to make. Otherwise it is a copy, which shares disk blocks
// where the filesystem allows. Either is shown at the trees' own paths if the sandbox has mounts, since installed programs often hold those.
type StandIn struct {
	// Space says where a process finds the trees. Its sandbox must have the Substitutes.
	Space
	Substitutes []sandbox.Substitute

	m       *Manager
	scratch string
}

// Close deletes the StandIn. No process may be using it.
func (s *StandIn) Close() { s.m.bin.Release(s.scratch) }

// OpenStandIn makes a StandIn of a space that has just been saved. An agent may be at work, but what it changes from now on may or may not
// show in the StandIn. The caller must close it.
func (m *Manager) OpenStandIn(ctx context.Context, spaceID string) (*StandIn, error) {
	space, built := m.Lookup(spaceID)
	if !built {
		return nil, errors.New("the space has no worktree")
	}
	mf, _, err := m.currentManifest(spaceID)
	if err != nil {
		return nil, err
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return nil, err
	}
	standIn := &StandIn{Space: space, m: m, scratch: scratch}
	if m.canOverlay() {
		err = standIn.overlay()
	} else {
		err = standIn.copy(ctx, mf)
	}
	if err == nil {
		err = standIn.removeUnsaved(ctx, mf)
	}
	if err != nil {
		standIn.Close()
		return nil, err
	}
	return standIn, nil
}

// probeOverlay reports whether overlays work in the data folder.
func (m *Manager) probeOverlay() bool {
	scratch, err := m.bin.Scratch()
	if err != nil {
		return false
	}
	defer m.bin.Release(scratch)
	return m.box.CanOverlay(context.Background(), scratch)
}

func (s *StandIn) overlay() error {
	for _, tree := range s.Trees {
		dir, err := os.MkdirTemp(s.scratch, "overlay-")
		if err != nil {
			return err
		}
		overlay, err := sandbox.NewOverlay(tree.Path, dir)
		if err != nil {
			return fmt.Errorf("make an overlay of %s: %w", tree.Name, err)
		}
		s.Substitutes = append(s.Substitutes, overlay)
	}
	return nil
}

// onlyUnsavedFiles matches the output of a cp that has skipped nothing but files that cannot be read, or that have just been deleted.
var onlyUnsavedFiles = regexp.MustCompile(`^(cp: .*: (Permission denied|No such file or directory)\n)+$`)

func (s *StandIn) copy(ctx context.Context, mf manifest) error {
	work := filepath.Join(s.scratch, workFolder)
	if err := os.Mkdir(work, 0o700); err != nil {
		return err
	}
	if err := s.m.copyTrees(ctx, s.m.readOnlyLauncher(mf, s.scratch, work), mf.Space, work, onlyUnsavedFiles); err != nil {
		return err
	}
	if s.m.box.CanSubstitute() {
		for _, tree := range s.Trees {
			s.Substitutes = append(s.Substitutes, sandbox.Substitute{Path: tree.Path, Folder: filepath.Join(work, tree.Name)})
		}
		return nil
	}
	moved := sandbox.Alias{Path: filepath.Join(s.Root, workFolder), As: work}
	s.Dir = moved.Inside(s.Dir)
	for i, tree := range s.Trees {
		s.Trees[i].Path = moved.Inside(tree.Path)
	}
	return nil
}

// removeUnsaved takes out of the StandIn whatever the save lacks and git does not ignore.
func (s *StandIn) removeUnsaved(ctx context.Context, mf manifest) error {
	for _, tree := range s.Trees {
		for _, r := range withSubmodules(mf.Repos, tree.repo) {
			if _, present := s.m.repoDir(mf.Space, r); !present {
				continue
			}
			dir := filepath.Join(tree.Path, strings.TrimPrefix(r.Work.Name, tree.Name))
			if err := s.resetToSave(ctx, mf, r, tree, dir); err != nil {
				return fmt.Errorf("make %s as it was saved: %w", r.Work.Name, err)
			}
		}
	}
	return nil
}

// resetToSave deletes the files of one repo that its saved work lacks, and gives those that were saved with other content that content.
// Like a save, it runs git with a throwaway repo in place of the tree's own, so that no setting of the agent's applies.
func (s *StandIn) resetToSave(ctx context.Context, mf manifest, r repo, tree Tree, dir string) error {
	gitDir, err := os.MkdirTemp(s.scratch, "repo-")
	if err != nil {
		return err
	}
	saved := filepath.Join(s.m.storeDir(mf.Space, r), "objects")
	if err := s.m.mirrors.InitBare(ctx, r.Mirror, gitDir, saved, s.m.borrowedObjects(r)); err != nil {
		return err
	}
	launch := s.m.launcher(sandbox.Policy{
		Dir: tree.Path, Writable: []string{tree.Path, gitDir}, ReadOnly: append([]string{saved}, s.ReadOnly...), Substitutes: s.Substitutes,
	})
	// The tree's own info/exclude also names what was carried in, and what the setup command made.
	const copyIgnoreRules = `read -r repo && mkdir -p "$repo/info" && { cat - "$0/.git/info/exclude" > "$repo/info/exclude" || true; }`
	if err := runScript(ctx, launch, gitDir+"\n"+r.Git.Settings.Ignore+"\n", nil, copyIgnoreRules, dir); err != nil {
		return err
	}
	files := git.Through(launch, dir).With("GIT_DIR="+gitDir, "GIT_WORK_TREE="+dir)
	if err := files.Run(ctx, "read-tree", cmp.Or(r.Work.Head, "--empty")); err != nil {
		return err
	}
	if err := removeUntracked(ctx, launch, files, dir); err != nil {
		return err
	}
	var leftOut []string
	for _, omission := range r.Work.LeftOut.Items {
		if omission.Path != "" && omission.Reason != run.OmittedRefused {
			leftOut = append(leftOut, run.UnquotePath(omission.Path))
		}
	}
	if len(leftOut) == 0 {
		return nil
	}
	differing, err := files.Output(ctx, slices.Concat([]string{"--literal-pathspecs", "ls-files", "-z", "--"}, leftOut)...)
	if err != nil {
		return err
	}
	return files.Stream(ctx, strings.NewReader(differing), nil, "checkout-index", "--force", "-z", "--stdin")
}

// removeUntracked runs `git clean`. If that fails, it opens the folders that cannot be read or written, and tries again.
func removeUntracked(ctx context.Context, launch git.Launcher, files git.Git, dir string) error {
	clean := []string{"clean", "--quiet", "-d", "--force", "--force"}
	if err := files.Run(ctx, clean...); git.Refusal(err) == nil {
		return err
	}
	if err := runScript(ctx, launch, "", nil, `find "$0" -type d ! -perm -700 -exec chmod u+rwx {} \;`, dir); err != nil {
		return err
	}
	return files.Run(ctx, clean...)
}
