package worktree

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/priority"
	"github.com/dispatch/dispatch/internal/worktree/park"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// A parked space has given up the files that its mirror can give back. Each step of parking is on disk before the next:
//
//  1. The work folder is moved into parkedFolder. From now on the space counts as parked, and nobody sees a tree with holes.
//  2. parkedList records what will be taken out.
//  3. That is taken out.
//  4. A note takes the work folder's place.
//
// unpark puts back whatever the list names and the trees lack, so it works after a crash at any of these steps, or of its own.
const (
	parkedFolder = "parked"
	// parkedList is inside parkedFolder. It is a gob of []parkedRepo, since JSON cannot hold every file name.
	parkedList = "list"
	// unparkedFile, in a space's folder, has the time at which its files were last put back.
	unparkedFile = "unparked"
	// revisitedFile, in a space's folder, says that a person has asked for its trees.
	revisitedFile = "visited"
	// minParkedBytes is the size below which a repo is left alone. There would be too little to gain.
	minParkedBytes = 8 << 20

	parkedNote = "This space is idle, so Dispatch has parked its worktrees to save disk space. Nothing is lost.\n" +
		"To get them back, run: dispatch space unpark %s\n"
)

// parkedRepo lists what was taken out of one repo.
type parkedRepo struct {
	// Name is the repo's path from the work folder, and Base the commit that has the files.
	Name, Base string
	Entries    []park.Entry
}

// workFolderOf returns where the trees of the space with the given folder are, whether it is parked or not.
func workFolderOf(root string) string {
	if parked := filepath.Join(root, parkedFolder, workFolder); source.IsRealDir(parked) {
		return parked
	}
	return filepath.Join(root, workFolder)
}

func (m *Manager) isParked(spaceID string) bool {
	return source.IsRealDir(filepath.Join(m.root(spaceID), parkedFolder, workFolder))
}

// Park frees the disk that an idle space's unchanged files take. All else stays: what was changed, ignored files, .git, and the
// folders beside the trees. Whatever needs the trees next brings them back. Only one Park may run for a space at a time.
//
// ready must save the space whole, or return false. idle is called with the space locked, and must report whether no run or
// take-over holds it. A space that cannot be parked now is no error: DueForParking names it again later.
func (m *Manager) Park(ctx context.Context, spaceID string, ready, idle func() (bool, error)) error {
	done, err := m.tryToPark(ctx, spaceID, ready, idle)
	if done {
		m.parking.settle(spaceID)
	} else {
		m.parking.putOff(spaceID)
	}
	return err
}

// tryToPark is Park. It reports whether there is nothing more to do about the space.
func (m *Manager) tryToPark(ctx context.Context, spaceID string, ready, idle func() (bool, error)) (done bool, err error) {
	worthwhile, err := m.worthParking(ctx, spaceID)
	if err != nil {
		return false, err
	}
	if !worthwhile {
		return true, nil
	}
	if park.InUse(m.root(spaceID)) {
		return false, nil
	}
	saved, err := ready()
	if err != nil {
		return false, err
	}
	if !saved {
		return false, nil
	}
	return m.parkIfIdle(ctx, spaceID, idle)
}

// worthParking reports whether a space has a large repo, and is not parked to the end yet.
func (m *Manager) worthParking(ctx context.Context, spaceID string) (bool, error) {
	if _, built := m.Lookup(spaceID); !built {
		return false, nil
	}
	if note, err := os.Lstat(filepath.Join(m.root(spaceID), workFolder)); err == nil && !note.IsDir() {
		return false, nil
	}
	repos, err := m.largeRepos(ctx, spaceID)
	return len(repos) > 0, err
}

// largeRepos lists the repos of a space whose base commits take at least minParkedBytes.
func (m *Manager) largeRepos(ctx context.Context, spaceID string) (large []repo, err error) {
	mf, _, err := m.currentManifest(spaceID)
	if err != nil {
		return nil, err
	}
	for _, r := range mf.Repos {
		if r.Work.Base == "" {
			continue
		}
		size, err := m.mirrors.Size(ctx, r.Mirror, r.Work.Base)
		if err != nil {
			return nil, err
		}
		if size >= minParkedBytes {
			large = append(large, r)
		}
	}
	return large, nil
}

// parkIfIdle locks a space and parks it. It gives way at once to anyone who wants the space.
func (m *Manager) parkIfIdle(outer context.Context, spaceID string, idle func() (bool, error)) (parked bool, err error) {
	ctx, end := m.parking.begin(outer, spaceID)
	defer end()
	defer func() {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = outer.Err()
		}
	}()
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return false, err
	}
	defer release()
	if ok, err := idle(); !ok || err != nil {
		return false, errors.Join(err, ctx.Err())
	}
	// A crash may have cut an earlier parking short. Starting afresh is simpler than going on with that.
	if err := m.unpark(ctx, spaceID); err != nil {
		return false, err
	}
	repos, err := m.largeRepos(ctx, spaceID)
	if err != nil {
		return false, err
	}

	if err := m.hideTrees(spaceID); err != nil {
		return false, fmt.Errorf("move the worktrees aside: %w", err)
	}
	// Nobody can enter the trees by their path any more, so this look is final.
	inUse := park.InUse(m.root(spaceID))
	var list []parkedRepo
	if !inUse {
		list, err = m.surveyRepos(ctx, spaceID, repos)
	}
	if inUse || err != nil {
		return false, errors.Join(err, m.showTrees(spaceID))
	}
	if err := m.takeOut(ctx, spaceID, list); err != nil {
		return false, fmt.Errorf("take the unchanged files out: %w", err)
	}
	for _, r := range repos {
		m.changeRoom(r, +1)
	}
	return true, nil
}

// hideTrees moves a space's work folder into a new parkedFolder.
func (m *Manager) hideTrees(spaceID string) error {
	root := m.root(spaceID)
	parked := filepath.Join(root, parkedFolder)
	// A crash in showTrees may have left an old list.
	if err := m.bin.Discard(parked); err != nil {
		return err
	}
	if err := durable.MkdirAll(parked); err != nil {
		return err
	}
	return durable.Rename(filepath.Join(root, workFolder), filepath.Join(parked, workFolder))
}

// surveyRepos finds what can be taken out of the repos, at low priority.
func (m *Manager) surveyRepos(ctx context.Context, spaceID string, repos []repo) (list []parkedRepo, err error) {
	for _, r := range repos {
		dir := filepath.Join(workFolderOf(m.root(spaceID)), r.Work.Name)
		if !source.IsRealDir(dir) {
			continue
		}
		base, err := m.mirrors.List(ctx, r.Mirror, r.Work.Base)
		if err != nil {
			return nil, err
		}
		parked := parkedRepo{Name: r.Work.Name, Base: r.Work.Base}
		err = priority.Low(ctx, func(ctx context.Context) (err error) {
			parked.Entries, err = park.Survey(ctx, dir, r.Mirror.Format, base)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("compare %s with its base: %w", r.Work.Name, err)
		}
		list = append(list, parked)
	}
	return list, nil
}

// takeOut records the list, deletes what it names, and leaves the note.
func (m *Manager) takeOut(ctx context.Context, spaceID string, list []parkedRepo) error {
	root := m.root(spaceID)
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(list); err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(root, parkedFolder, parkedList), encoded.Bytes()); err != nil {
		return errors.Join(err, m.showTrees(spaceID))
	}
	for _, parked := range list {
		scratch, err := m.bin.Scratch()
		if err != nil {
			return err
		}
		err = park.TakeOut(ctx, filepath.Join(workFolderOf(root), parked.Name), parked.Entries, scratch)
		m.bin.Release(scratch)
		if err != nil {
			return err
		}
	}
	// As a file, the note also keeps an editor from making the folder anew to save into it.
	return os.WriteFile(filepath.Join(root, workFolder), fmt.Appendf(nil, parkedNote, spaceID), 0o600)
}
