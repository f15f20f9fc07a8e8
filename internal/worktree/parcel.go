package worktree

import (
	"bytes"
	"cmp"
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

// maxParcelBytes bounds all the parts of a parcel together.
const maxParcelBytes = 128 << 20

var errTooLarge = fmt.Errorf("it is over the limit of %d MiB", maxParcelBytes>>20)

// wrapping collects the parts of a parcel, and keeps the first error.
type wrapping struct {
	part bytes.Buffer
	size int
	err  error
}

func (w *wrapping) Write(data []byte) (int, error) {
	if w.size += len(data); w.size > maxParcelBytes {
		w.err = errTooLarge
		return 0, w.err
	}
	return w.part.Write(data)
}

func (w *wrapping) add(write func(io.Writer) error) []byte {
	if w.part = (bytes.Buffer{}); w.err == nil {
		err := write(w)
		w.err = cmp.Or(w.err, err)
	}
	return w.part.Bytes()
}

// Export wraps up what was saved under an id, for other hosts.
func (m *Manager) Export(ctx context.Context, runID string) (run.WorkArchive, error) {
	mf, err := m.savedRun(runID)
	if err != nil {
		return run.WorkArchive{}, err
	}
	var w wrapping
	p := run.WorkArchive{ID: mf.digest(), Manifest: mf.content(), Packs: map[string][]byte{}, Bundles: map[string][]byte{}}
	for _, r := range mf.Repos {
		store := m.store(mf.Space, r)
		if tips := r.ownTips(); len(tips) > 0 {
			p.Packs[r.Work.Name] = w.add(func(to io.Writer) error { return store.Pack(ctx, to, tips, []string{r.Work.Base}) })
		}
		if r.Work.Changed() && r.Work.Head != "" {
			p.Bundles[r.Work.Name] = w.add(func(to io.Writer) error { return bundle(ctx, store, r, to) })
		}
	}
	p.Patch = w.add(func(to io.Writer) error { return m.diffSaved(ctx, mf, DiffOptions{}, to) })
	p.Stat = w.add(func(to io.Writer) error { return m.diffSaved(ctx, mf, DiffOptions{Stat: true}, to) })
	return p, w.err
}

// Forget drops this host's note of what was saved under an id. The space's latest work stays.
func (m *Manager) Forget(runID string) {
	if checkID(runID) == nil {
		_ = os.Remove(m.runFile(runID)) // one that stays does no harm
	}
}

// Import makes another host's saved work this host's too, under an id. It fetches the bases from their sources.
func (m *Manager) Import(ctx context.Context, p run.WorkArchive, runID string) error {
	if _, missing := m.savedRun(runID); missing == nil || checkID(runID) != nil {
		return checkID(runID)
	}
	return m.unwrap(ctx, p, func(mf manifest) error {
		mf.Run = runID
		return writeSaved(m.runFile(runID), mf)
	})
}

// MoveIn makes another host's saved work what its space is next built from. Whatever folder the space had here is dropped.
func (m *Manager) MoveIn(ctx context.Context, p run.WorkArchive) error {
	return m.unwrap(ctx, p, func(mf manifest) error {
		for i := range mf.Repos {
			mf.Repos[i].markPublished() // the interim save of a run whose host was lost is that run's work
		}
		if err := m.bin.Discard(m.root(mf.Space)); err != nil {
			return err
		}
		return writeSaved(m.latestFile(mf.Space), mf)
	})
}

// unwrap stores a parcel's objects, and gives its manifest to keep while the space is locked.
func (m *Manager) unwrap(ctx context.Context, p run.WorkArchive, keep func(manifest) error) error {
	var mf manifest
	if err := json.Unmarshal(p.Manifest, &mf); err != nil {
		return err
	}
	release, err := m.takeSpace(ctx, mf.Space)
	if err != nil {
		return err
	}
	defer release()
	for i, r := range mf.Repos {
		if err := m.unpackRepo(ctx, mf.Space, &mf.Repos[i], p.Packs[r.Work.Name]); err != nil {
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
	if err := m.openStore(ctx, spaceID, *r); err != nil || len(pack) == 0 {
		return err
	}
	since := m.lastSynced(spaceID)
	if err := m.store(spaceID, *r).Stream(ctx, bytes.NewReader(pack), io.Discard, git.IndexPackArgs()...); err != nil {
		return errors.Join(err, removeTemporaryFiles(m.storeDir(spaceID, *r)))
	}
	return m.sealStore(spaceID, *r, since)
}

// fetchBase gives a saved repo a mirror that has its base, and fits r to that. It asks the source only for what is missing.
func (m *Manager) fetchBase(ctx context.Context, r *repo) (err error) {
	if m.mirrors.Holds(ctx, r.Mirror, r.Work.Base, r.Origin.Commit) {
		return nil
	}
	if r.Mirror, _, err = m.updateMirror(ctx, run.Source{Location: r.Work.Location, Ref: r.Work.Base}); err != nil {
		return err
	}
	if !m.mirrors.Holds(ctx, r.Mirror, r.Origin.Commit) {
		r.Origin = source.Tip{} // the default branch has been rewritten since
	}
	return nil
}
