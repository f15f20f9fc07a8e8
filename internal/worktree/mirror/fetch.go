package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// fetch brings the start commit and the default branch into the mirror, and returns the start's commit. It pins each under a
// ref that is never moved or deleted, so that git never prunes them.
func (s *Set) fetch(ctx context.Context, id ID, start source.Start, access source.Access) (string, error) {
	release, err := s.locks.Take(ctx, "mirror "+id.Key)
	if err != nil {
		return "", err
	}
	defer release()
	if err := s.create(ctx, id); err != nil {
		return "", fmt.Errorf("make a mirror of %s: %w", start.Location, err)
	}
	if start.Commit == "" {
		return "", nil
	}
	// The default branch is fetched first and by itself, so that a new mirror's first pack can be shared by every view.
	for _, object := range slices.Compact([]string{start.Default.Commit, start.Commit}) {
		if object == "" {
			continue
		}
		held, err := s.pinned(ctx, id, object)
		if err != nil {
			return "", err
		}
		if held != "" {
			continue
		}
		if err := s.download(ctx, id, start, access, object); err != nil {
			return "", err
		}
	}
	commit, err := s.pinned(ctx, id, start.Commit)
	if err != nil {
		return "", err
	}
	if commit == "" {
		return "", run.Invalidf("%s of %s is not a commit: name a branch, tag or commit", start.Commit, start.Location)
	}
	return commit, nil
}

// download brings one object and its history into the mirror, and returns once they are on disk.
func (s *Set) download(ctx context.Context, id ID, start source.Start, access source.Access, object string) error {
	if err := git.ClearLocks(s.gitDir(id), "."); err != nil {
		return fmt.Errorf("clear git's locks in the mirror: %w", err)
	}
	_, packsBefore, err := packFiles(s.Objects(id))
	if err != nil {
		return err
	}
	// The fetch may bring new tags, which makes the cached answers stale.
	s.known.Delete(id.Key)
	if packsBefore == 0 {
		// The fetch then finds the objects in place, and only has to pin them and to bring the tags.
		if packsBefore, err = s.seed(ctx, id, start, object); err != nil {
			return err
		}
	}
	args := []string{
		"-c", "protocol.version=2", "-c", "gc.pruneExpire=never", "-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false",
		"-c", "fetch.unpackLimit=1", "-c", "core.fsync=committed",
		"fetch", "--quiet", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head",
	}
	if start.Partial {
		scratch, err := s.bin.Scratch()
		if err != nil {
			return err
		}
		defer s.bin.Release(scratch)
		uploadPack, err := source.CompletePartial(ctx, start, object, scratch)
		if err != nil {
			return err
		}
		args = append(args, "--depth=1", "--upload-pack="+uploadPack)
	} else {
		args = append(args, "--update-shallow")
	}
	args = append(args, "--", access.URL(start.Location), object+":refs/pins/"+object)
	err = source.Retry(ctx, start.Location, func() error { return access.Git(s.gitDir(id)).With("GIT_DIR=.").Run(ctx, args...) })
	if err != nil {
		return access.Explain(start.Location, err)
	}
	// Git syncs the content of packs and refs, but not the folders that name them, nor the list of shallow commits.
	for _, name := range []string{"shallow", "objects/pack", "refs/pins", "refs", "."} {
		if err := durable.Sync(filepath.Join(s.gitDir(id), name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("sync the mirror: %w", err)
		}
	}
	if packsBefore > 0 {
		return nil
	}
	commit, err := s.pinned(ctx, id, object)
	if err != nil {
		return err
	}
	if commit == "" {
		return nil
	}
	return s.shareFirstPack(ctx, id, commit)
}

// shareFirstPack makes a view from the first pack of a new mirror. That pack holds the history of one commit and
// nothing else, so the view can link it and need not pack that history again.
func (s *Set) shareFirstPack(ctx context.Context, id ID, commit string) error {
	packs, count, err := packFiles(s.Objects(id))
	if err != nil {
		return err
	}
	// Git's dumb HTTP protocol copies loose objects, and whole packs that also have other branches in them.
	// Those must not go into a view.
	loose, _ := filepath.Glob(filepath.Join(s.Objects(id), "??"))
	if count != 1 || len(loose) > 0 {
		return nil
	}
	release, err := s.locks.Take(ctx, "views "+id.Key)
	if err != nil {
		return err
	}
	defer release()
	return s.createView(ctx, id, ViewOf(commit, ""), packs, []string{commit}, nil)
}

// create makes an empty mirror. If the mirror exists, it repairs any damage from a power cut instead.
func (s *Set) create(ctx context.Context, id ID) error {
	if _, err := os.Stat(s.gitDir(id)); !errors.Is(err, fs.ErrNotExist) {
		_, err := s.Repair(ctx, id)
		return err
	}
	s.known.Delete(id.Key)
	scratch, err := s.bin.Scratch()
	if err != nil {
		return err
	}
	defer s.bin.Release(scratch)
	aside := filepath.Join(scratch, id.Key)
	if err := initRepo(ctx, id, filepath.Join(aside, "repo.git"), "--bare"); err != nil {
		return err
	}
	if err := durable.SyncTree(aside); err != nil {
		return err
	}
	return durable.Rename(aside, s.Dir(id.Key))
}
