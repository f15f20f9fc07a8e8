package worktree

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// maxArchiveBytes bounds all the parts of a run.WorkArchive together.
const maxArchiveBytes = 128 << 20

var errTooLarge = fmt.Errorf("it is over the limit of %d MiB", maxArchiveBytes>>20)

// archiveBuffer collects the parts of a run.WorkArchive in memory, within maxArchiveBytes. It keeps the first error,
// and skips all later parts.
type archiveBuffer struct {
	part bytes.Buffer
	size int
	err  error
}

func (w *archiveBuffer) Write(data []byte) (int, error) {
	w.size += len(data)
	if w.size > maxArchiveBytes {
		w.err = errTooLarge
		return 0, w.err
	}
	return w.part.Write(data)
}

// add returns what write writes, as the next part.
func (w *archiveBuffer) add(write func(io.Writer) error) []byte {
	w.part = bytes.Buffer{}
	if w.err == nil {
		err := write(w)
		// If write went over the limit, keep errTooLarge, and not the broken pipe that git then reports.
		if w.err == nil {
			w.err = err
		}
	}
	return w.part.Bytes()
}

// Export packs the work that was saved under an id into an archive, which other hosts can read from the database.
func (m *Manager) Export(ctx context.Context, runID string) (run.WorkArchive, error) {
	mf, err := m.savedRun(runID)
	if err != nil {
		return run.WorkArchive{}, err
	}
	var w archiveBuffer
	archive := run.WorkArchive{ID: mf.digest(), Manifest: mf.content(), Packs: map[string][]byte{}, Bundles: map[string][]byte{}}
	for _, r := range mf.Repos {
		store := m.store(mf.Space, r)
		if tips := r.ownTips(); len(tips) > 0 {
			archive.Packs[r.Work.Name] = w.add(func(to io.Writer) error { return store.Pack(ctx, to, tips, []string{r.Work.Base}) })
		}
		if r.Work.Changed() && r.Work.Head != "" {
			archive.Bundles[r.Work.Name] = w.add(func(to io.Writer) error { return writeBundle(ctx, store, r, to) })
		}
	}
	archive.Patch = w.add(func(to io.Writer) error { return m.diffSaved(ctx, mf, DiffOptions{}, to) })
	archive.Stat = w.add(func(to io.Writer) error { return m.diffSaved(ctx, mf, DiffOptions{Stat: true}, to) })
	return archive, w.err
}

// Forget deletes this host's manifest of the save with that id. The space's latest work stays.
func (m *Manager) Forget(runID string) {
	if checkID(runID) == nil {
		// A manifest that cannot be deleted does no harm.
		_ = os.Remove(m.runFile(runID))
	}
}

// Import stores work that another host saved, under an id, unless this host has it already.
// It fetches the base commits from their sources.
func (m *Manager) Import(ctx context.Context, archive run.WorkArchive, runID string) error {
	if err := checkID(runID); err != nil {
		return err
	}
	if _, err := m.savedRun(runID); err == nil {
		return nil
	}
	return m.unpackArchive(ctx, archive, func(mf manifest) error {
		mf.Run = runID
		return writeManifestDurably(m.runFile(runID), mf)
	})
}

// MoveIn makes work that another host saved the space's latest save, from which the next Provision builds it. Any folder
// that the space had on this host is deleted.
func (m *Manager) MoveIn(ctx context.Context, archive run.WorkArchive) error {
	return m.unpackArchive(ctx, archive, func(mf manifest) error {
		for i := range mf.Repos {
			// If the run's host was lost, its interim save is all the work that it has, and the user can fetch that.
			mf.Repos[i].markPublished()
		}
		if err := m.bin.Discard(m.root(mf.Space)); err != nil {
			return err
		}
		return writeManifestDurably(m.latestFile(mf.Space), mf)
	})
}

// unpackArchive stores an archive's objects, and then calls keep with its manifest while the space is still locked.
func (m *Manager) unpackArchive(ctx context.Context, archive run.WorkArchive, keep func(manifest) error) error {
	var mf manifest
	if err := json.Unmarshal(archive.Manifest, &mf); err != nil {
		return fmt.Errorf("read the archive's manifest: %w", err)
	}
	release, err := m.lockAsItIs(ctx, mf.Space)
	if err != nil {
		return err
	}
	defer release()
	for i, r := range mf.Repos {
		if err := m.unpackRepo(ctx, mf.Space, &mf.Repos[i], archive.Packs[r.Work.Name]); err != nil {
			return fmt.Errorf("bring %s to this host: %w", r.Work.Name, err)
		}
	}
	if err := m.markUsed(mf); err != nil {
		return err
	}
	return keep(mf)
}

// unpackRepo fills a repo's mirror, and its store from pack.
func (m *Manager) unpackRepo(ctx context.Context, spaceID string, r *repo, pack []byte) error {
	if err := m.fetchBase(ctx, r); err != nil {
		return err
	}
	if err := m.openStore(ctx, spaceID, *r); err != nil {
		return err
	}
	if len(pack) == 0 {
		return nil
	}
	since := m.lastSynced(spaceID)
	if err := m.store(spaceID, *r).Stream(ctx, bytes.NewReader(pack), io.Discard, git.IndexPackArgs()...); err != nil {
		return errors.Join(err, removeTemporaryFiles(m.storeDir(spaceID, *r)))
	}
	return m.syncStore(spaceID, *r, since)
}

// fetchBase makes sure that a saved repo has a mirror which holds its base commit, and updates r to match. It contacts the
// source only if commits are missing.
func (m *Manager) fetchBase(ctx context.Context, r *repo) (err error) {
	if m.mirrors.Holds(ctx, r.Mirror, r.Work.Base, r.Origin.Commit) {
		return nil
	}
	if r.Mirror, _, err = m.updateMirror(ctx, run.Source{Location: r.Work.Location, Ref: r.Work.Base}); err != nil {
		return err
	}
	if !m.mirrors.Holds(ctx, r.Mirror, r.Origin.Commit) {
		// The source's default branch has been rewritten since the save.
		r.Origin = source.Tip{}
	}
	return nil
}
