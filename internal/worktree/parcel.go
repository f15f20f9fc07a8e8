package worktree

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// MaxParcelBytes bounds all the parts of a parcel together.
const MaxParcelBytes = 128 << 20

// wrapping collects the parts of a parcel, and keeps the first error.
type wrapping struct {
	part bytes.Buffer
	size int
	err  error
}

func (w *wrapping) Write(data []byte) (int, error) {
	if w.size += len(data); w.size > MaxParcelBytes {
		w.err = fmt.Errorf("it is over the limit of %d MiB", MaxParcelBytes>>20)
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
func (m *Manager) Export(ctx context.Context, runID string) (p run.Parcel, err error) {
	mf, err := m.savedRun(runID)
	if err != nil {
		return p, err
	}
	var w wrapping
	p.Packs, p.Bundles = map[string][]byte{}, map[string][]byte{}
	for _, r := range mf.Repos {
		if tips := slices.DeleteFunc(r.State.Tips(), func(id string) bool { return id == r.Work.Base }); len(tips) > 0 {
			p.Packs[r.Work.Name] = w.add(func(to io.Writer) error { return m.store(mf.Space, r).Pack(ctx, to, tips, []string{r.Work.Base}) })
		}
	}
	p.Patch = w.add(func(to io.Writer) error { return m.Diff(ctx, runID, DiffOptions{}, to) })
	p.Stat = w.add(func(to io.Writer) error { return m.Diff(ctx, runID, DiffOptions{Stat: true}, to) })
	for _, work := range mf.works() {
		if work.Changed() {
			p.Bundles[work.Name] = w.add(func(to io.Writer) error { return m.Bundle(ctx, runID, work, to) })
		}
	}
	p.Manifest, err = json.Marshal(mf)
	return p, cmp.Or(w.err, err)
}

// Forget drops this host's note of what was saved under an id. The space's latest work stays.
func (m *Manager) Forget(runID string) {
	if checkID(runID) == nil {
		_ = os.Remove(m.runFile(runID)) // one that stays does no harm
	}
}

// Import makes another host's saved work this host's too. It fetches the bases from their sources.
// With current, it is what the space is next built from, and whatever folder the space had here is dropped.
func (m *Manager) Import(ctx context.Context, p run.Parcel, current bool) error {
	var mf manifest
	if err := json.Unmarshal(p.Manifest, &mf); err != nil {
		return err
	}
	release, err := m.takeSpace(ctx, mf.Space)
	if err != nil {
		return err
	}
	defer release()
	if _, err := m.savedRun(mf.Run); err == nil && !current {
		return nil
	}
	for i := range mf.Repos {
		if err := m.unpack(ctx, mf.Space, &mf.Repos[i], p.Packs[mf.Repos[i].Work.Name]); err != nil {
			return fmt.Errorf("bring %s to this host: %w", mf.Repos[i].Work.Name, err)
		}
	}
	if err := cmp.Or(checkID(mf.Run), writeManifest(m.runFile(mf.Run), mf)); err != nil || !current {
		return err
	}
	return cmp.Or(m.bin.Discard(m.root(mf.Space)), writeManifest(m.latestFile(mf.Space), mf))
}

func (m *Manager) unpack(ctx context.Context, spaceID string, r *repo, pack []byte) (err error) {
	if r.Mirror, _, err = m.updateMirror(ctx, run.Source{Location: r.Work.Location, Ref: r.Work.Base}); err != nil {
		return err
	}
	if known, _ := m.mirrors.Git(r.Mirror).Commit(ctx, r.Origin.Commit); known == "" {
		r.Origin = source.Tip{} // the default branch has been rewritten since
	}
	if err := m.openStore(ctx, spaceID, *r); err != nil || len(pack) == 0 {
		return err
	}
	return m.store(spaceID, *r).Stream(ctx, bytes.NewReader(pack), io.Discard, "index-pack", "--stdin", "--strict", "--fix-thin")
}
