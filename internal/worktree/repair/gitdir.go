package repair

import (
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
)

const (
	// maxReflogEntries is how far back in its reflog a damaged ref is followed.
	maxReflogEntries = 200
	// maxObjectBytes is how much of a loose object is unpacked to check it.
	maxObjectBytes = 4 << 30
)

var looseObject = regexp.MustCompile(`^objects/[0-9a-f]{2}/[0-9a-f]+$`)

// GitDir holds the inputs for repairing the .git folder of one tree. Git syncs its packs, but not its loose objects, refs or
// index, so any of those may be torn.
type GitDir struct {
	// Dir is the .git folder. Reference is that of a tree built from the last save or, if there is none, from the base
	// commit.
	Dir, Reference string
	// Git runs commands in the tree, inside a sandbox that can write to it.
	Git git.Git
	// Base is the commit that the tree started from, and Saved has each branch's commit in the last save.
	Base  string
	Saved map[string]string
}

// Repair deletes torn objects, and moves each ref that depended on one back to its last whole commit. The tree's files stay,
// so the changes of a lost commit become uncommitted work. It returns the refs that it moved. changed holds the files that
// may be torn, keyed by their paths from Dir.
func (g GitDir) Repair(ctx context.Context, changed map[string]fs.FileInfo) (moved []string, err error) {
	root, err := os.OpenRoot(g.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var refs []string
	damaged := false
	for name, info := range changed {
		if !info.Mode().IsRegular() {
			continue
		}
		if name == "HEAD" || strings.HasPrefix(name, "refs/") {
			refs = append(refs, name)
		}
		if !g.torn(name, info) {
			continue
		}
		damaged = true
		if err := g.discard(root, name); err != nil {
			return nil, fmt.Errorf("repair .git/%s: %w", name, err)
		}
	}
	if damaged {
		if err := g.restoreSavedObjects(root); err != nil {
			return nil, fmt.Errorf("put back the saved commits: %w", err)
		}
	}
	slices.Sort(refs)
	for _, name := range refs {
		wasMoved, err := g.repairRef(ctx, root, name)
		if err != nil {
			return nil, fmt.Errorf("repair .git/%s: %w", name, err)
		}
		if wasMoved {
			moved = append(moved, name)
		}
	}
	if _, indexChanged := changed["index"]; indexChanged && !damaged {
		// Check that git can still read the index.
		err := g.Git.Run(ctx, "ls-files", "--stage")
		if git.Refusal(err) == nil {
			return moved, err
		}
		damaged = true
	}
	if !damaged {
		return moved, nil
	}
	if err := g.Git.Run(ctx, "reflog", "expire", "--stale-fix", "--expire=never", "--expire-unreachable=never", "--all"); err != nil {
		return nil, err
	}
	return moved, g.resetIndex(ctx, root)
}

// restoreSavedObjects copies the reference's packs into the repo. They hold all that was saved.
func (g GitDir) restoreSavedObjects(root *os.Root) error {
	const packs = "objects/pack"
	entries, err := os.ReadDir(filepath.Join(g.Reference, packs))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name := packs + "/" + entry.Name()
		err = errors.Join(err, replace(root, name, filepath.Join(g.Reference, name)))
	}
	return err
}

// torn reports whether a file in the .git folder is damaged. A loose object is, if it cannot be decompressed.
func (g GitDir) torn(name string, info fs.FileInfo) bool {
	path := filepath.Join(g.Dir, name)
	if !looseObject.MatchString(name) {
		return looksTorn(path, info) && !sameContent(path, filepath.Join(g.Reference, name))
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	content, err := zlib.NewReader(file)
	if err == nil {
		_, err = io.Copy(io.Discard, io.LimitReader(content, maxObjectBytes))
	}
	return err != nil
}

// discard deletes a torn file, and puts the reference's in its place if there is one.
func (g GitDir) discard(root *os.Root, name string) error {
	reference := filepath.Join(g.Reference, name)
	_, err := os.Lstat(reference)
	// A branch is not taken from the reference, because repairRef may find a newer commit in its reflog.
	useReference := err == nil && !strings.HasPrefix(name, "refs/heads/") && !strings.HasPrefix(name, "logs/")
	if !useReference {
		return root.Remove(name)
	}
	return replace(root, name, reference)
}

// repairRef points a ref at the newest commit that it has had and whose objects are all present.
func (g GitDir) repairRef(ctx context.Context, root *os.Root, name string) (moved bool, err error) {
	current := strings.TrimSpace(readText(root, name))
	if strings.HasPrefix(current, "ref: ") {
		return false, nil
	}
	candidates := slices.Concat([]string{current}, reflog(root, name), []string{g.Saved[strings.TrimPrefix(name, "refs/heads/")]})
	for _, id := range candidates {
		if !git.IsID(id) {
			continue
		}
		err := g.Git.Stream(ctx, strings.NewReader(git.Revisions([]string{id}, []string{g.Base})), nil, "rev-list", "--quiet", "--objects", "--stdin")
		if git.Refusal(err) != nil {
			continue
		}
		if err != nil {
			return false, err
		}
		if id == current {
			return false, nil
		}
		return true, root.WriteFile(name, []byte(id+"\n"), 0o666)
	}
	if name == "HEAD" {
		return true, replace(root, name, filepath.Join(g.Reference, name))
	}
	return true, root.RemoveAll(name)
}

// reflog lists the commits that a ref has pointed at, the newest first.
func reflog(root *os.Root, name string) (ids []string) {
	lines := strings.Split(readText(root, "logs/"+name), "\n")
	for _, line := range slices.Backward(lines[max(0, len(lines)-maxReflogEntries):]) {
		if fields := strings.Fields(line); len(fields) > 2 {
			ids = append(ids, fields[1], fields[0])
		}
	}
	return slices.Compact(ids)
}

// readText returns a file's content, or "" if it is missing or is not a regular file.
func readText(root *os.Root, name string) string {
	const limit = 16 << 20
	var text strings.Builder
	_, _ = disk.CopyPlain(&text, root.OpenFile, name, limit)
	return text.String()
}

// resetIndex rebuilds the index from HEAD, since it may be torn, or name objects that are gone.
func (g GitDir) resetIndex(ctx context.Context, root *os.Root) error {
	if err := errors.Join(root.RemoveAll("index"), root.RemoveAll("index.lock")); err != nil {
		return err
	}
	head, err := g.Git.Commit(ctx, "HEAD")
	if err != nil {
		return err
	}
	if head == "" {
		return nil
	}
	return g.Git.Run(ctx, "read-tree", head)
}
