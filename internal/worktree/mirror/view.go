package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// A View is the part of a mirror that trees with the same start may read: the history of their starting commit with its
// tags, and that of the default branch. The mirror itself has every commit that any space has started from, private branches
// included, so no sandbox may read it.
//
// On disk a view is a bare repo. It hard-links the packs of an earlier view whose history it contains, and has one more pack
// for the rest. So a view takes only the disk space of what is new in it.
type View string

const (
	// viewsFolder is inside the mirror's object folder. A sandbox that mounts a view therefore also sees that object folder,
	// although empty, and git does not complain about stores whose alternates name it.
	viewsFolder = "views"
	// maxViewPacks bounds the number of packs that git has to search, and that a new view links.
	maxViewPacks = 32
	// maxCandidates is how many of the newest views are tried as the basis of a new one.
	maxCandidates = 8
)

// ViewOf returns the view of a tree that starts at commit, with the default branch at origin. Either may be empty.
func ViewOf(commit, origin string) View {
	sum := sha256.Sum256([]byte(strings.Join(distinct(commit, origin), " ")))
	return View(fmt.Sprintf("%x", sum[:12]))
}

// distinct returns the ids sorted, without repeats and empty ones.
func distinct(ids ...string) []string {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "" })
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (s *Set) viewDir(id ID, view View) string {
	return filepath.Join(s.Objects(id), viewsFolder, string(view))
}

// ViewObjects returns the folder that a sandbox must be able to read for git to work in a tree.
func (s *Set) ViewObjects(id ID, view View) string {
	return filepath.Join(s.viewDir(id, view), "objects")
}

// OpenView creates the view of a layout if it does not exist, and adds any of the layout's tags that it lacks.
func (s *Set) OpenView(ctx context.Context, id ID, l Layout) (View, error) {
	release, err := s.locks.Take(ctx, "views "+id.Key)
	if err != nil {
		return "", err
	}
	defer release()
	view := ViewOf(l.Commit, l.Origin.Commit)
	// The views of different branches all contain the default branch. Giving that a view of its own lets them share its
	// packs.
	if l.Origin.Commit != "" && l.Origin.Commit != l.Commit {
		if err := s.fillView(ctx, id, ViewOf(l.Origin.Commit, ""), []string{l.Origin.Commit}); err != nil {
			return "", err
		}
	}
	wanted := distinct(append(firstFields(l.Tags), l.Commit, l.Origin.Commit)...)
	return view, s.fillView(ctx, id, view, wanted)
}

// fillView makes a view hold everything that is reachable from the wanted commits and tags.
func (s *Set) fillView(ctx context.Context, id ID, view View, wanted []string) error {
	dir := s.viewDir(id, view)
	held, err := readTips(dir)
	if err == nil {
		return s.addToView(ctx, id, dir, held, wanted)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	packs, held, err := s.containedView(ctx, id, wanted)
	if err != nil {
		return err
	}
	return s.createView(ctx, id, view, packs, held, wanted)
}

// createView makes a view from packs, which must hold just the history of held, and adds the rest of wanted. The view is
// built aside, synced and renamed into place, so it appears whole or not at all.
func (s *Set) createView(ctx context.Context, id ID, view View, packs, held, wanted []string) error {
	scratch, err := s.bin.Scratch()
	if err != nil {
		return err
	}
	defer s.bin.Release(scratch)
	aside := filepath.Join(scratch, "view")
	files := bareFiles()
	files["packed-refs"] = tipRefs(held)
	if err := s.writeGitDir(ctx, id, aside, files, nil); err != nil {
		return err
	}
	for _, pack := range packs {
		if err := os.Link(pack, filepath.Join(aside, "objects", "pack", filepath.Base(pack))); err != nil {
			return fmt.Errorf("share a pack between views: %w", err)
		}
	}
	if err := s.addToView(ctx, id, aside, held, wanted); err != nil {
		return err
	}
	if err := durable.SyncTree(aside); err != nil {
		return fmt.Errorf("sync a new view: %w", err)
	}
	dir := s.viewDir(id, view)
	if err := durable.MkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := s.bin.Discard(dir); err != nil {
		return err
	}
	return durable.Rename(aside, dir)
}

// addToView adds a pack with the objects that are reachable from wanted and not from held. The pack is not thin, because
// completing a thin pack could bring in objects from outside the view.
func (s *Set) addToView(ctx context.Context, id ID, dir string, held, wanted []string) error {
	missing := slices.DeleteFunc(slices.Clone(wanted), func(tip string) bool {
		_, found := slices.BinarySearch(held, tip)
		return found
	})
	if len(missing) == 0 {
		return nil
	}
	packDir := filepath.Join(dir, "objects", "pack")
	err := s.Git(id).Stream(ctx, strings.NewReader(git.Revisions(missing, held)), nil,
		"pack-objects", "--quiet", "--revs", "--non-empty", "--delta-base-offset", filepath.Join(packDir, "pack"))
	if err != nil {
		return fmt.Errorf("pack a tree's history: %w", err)
	}
	if err := durable.Sync(packDir); err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, "packed-refs"), []byte(tipRefs(distinct(slices.Concat(held, missing)...))))
}

// containedView looks for an existing view whose whole history is reachable from wanted, and returns its pack files and
// tips. It returns none if it finds no such view.
func (s *Set) containedView(ctx context.Context, id ID, wanted []string) (packs, tips []string, err error) {
	candidates, err := s.viewsByAge(id)
	if err != nil {
		return nil, nil, err
	}
	if len(candidates) > maxCandidates {
		// Also try the oldest view, which has the bulk of the history in few packs.
		candidates = append(candidates[:maxCandidates], candidates[len(candidates)-1])
	}
	for _, dir := range candidates {
		tips, err := readTips(dir)
		if err != nil {
			continue // Sharing packs only saves space, so a view that cannot be read is skipped.
		}
		if len(tips) == 0 {
			continue
		}
		packs, count, err := packFiles(filepath.Join(dir, "objects"))
		if err != nil {
			continue
		}
		if count >= maxViewPacks {
			continue
		}
		var outside strings.Builder
		err = s.Git(id).Stream(ctx, strings.NewReader(git.Revisions(tips, wanted)), &outside, "rev-list", "--max-count=1", "--stdin")
		if err != nil {
			return nil, nil, fmt.Errorf("compare the histories of two trees: %w", err)
		}
		if outside.Len() == 0 {
			return packs, tips, nil
		}
	}
	return nil, nil, nil
}

// viewsByAge lists the folders of a mirror's views, the newest first.
func (s *Set) viewsByAge(id ID) ([]string, error) {
	root := s.viewDir(id, "")
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var views []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		views = append(views, info)
	}
	slices.SortFunc(views, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var dirs []string
	for _, view := range views {
		dirs = append(dirs, filepath.Join(root, view.Name()))
	}
	return dirs, nil
}

// packFiles lists the packs in an object folder together with their indexes, and counts the packs.
func packFiles(objects string) (files []string, count int, err error) {
	dir := filepath.Join(objects, "pack")
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".idx"); ok && strings.HasPrefix(name, "pack-") {
			files = append(files, filepath.Join(dir, name+".pack"), filepath.Join(dir, name+".idx"))
			count++
		}
	}
	return files, count, err
}

// tipRefs formats ids as the lines of packed-refs. Because a view has refs, a clone of the upstream that borrows from it
// does not download that history again.
func tipRefs(ids []string) string {
	var refs strings.Builder
	for _, id := range ids {
		fmt.Fprintf(&refs, "%s refs/pins/%s\n", id, id)
	}
	return refs.String()
}

// readTips returns the ids whose history a view holds, sorted.
func readTips(dir string) ([]string, error) {
	refs, err := os.ReadFile(filepath.Join(dir, "packed-refs"))
	return distinct(firstFields(string(refs))...), err
}

func firstFields(text string) []string {
	var fields []string
	for line := range strings.Lines(text) {
		field, _, _ := strings.Cut(line, " ")
		fields = append(fields, field)
	}
	return fields
}
