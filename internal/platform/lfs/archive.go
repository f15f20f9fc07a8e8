package lfs

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// Archive is a set of LFS objects stored as a git commit, whose tree has one file for each object, named by its id. Saved
// work holds LFS objects in this form, so all the code that stores, checks or moves saved commits handles them too. No
// branch ever points at such a commit.
type Archive struct {
	repo   git.Git
	commit string
	blobs  map[Pointer]string
}

// OpenArchive reads the archive at commit, or an empty one if that is "".
func OpenArchive(ctx context.Context, repo git.Git, commit string) (Archive, error) {
	archive := Archive{repo, commit, map[Pointer]string{}}
	if commit == "" {
		return archive, nil
	}
	listing, err := repo.Output(ctx, "ls-tree", "--long", commit)
	if err != nil {
		return Archive{}, fmt.Errorf("list the saved LFS objects: %w", err)
	}
	for line := range strings.Lines(listing) {
		var mode, kind, blob string
		var p Pointer
		if _, err := fmt.Sscan(line, &mode, &kind, &blob, &p.Size, &p.OID); err != nil || !p.Valid() {
			return Archive{}, fmt.Errorf("the saved LFS objects have the unexpected entry %q", line)
		}
		archive.blobs[p] = blob
	}
	return archive, nil
}

// Has reports whether the archive holds an object.
func (a Archive) Has(p Pointer) bool { return a.blobs[p] != "" }

// Source returns a Source that reads from the archive.
func (a Archive) Source(ctx context.Context) Source {
	return func(p Pointer, w io.Writer) error {
		if !a.Has(p) {
			return fs.ErrNotExist
		}
		return a.repo.Stream(ctx, nil, w, "cat-file", "blob", a.blobs[p])
	}
}

// Extract copies every object into a store.
func (a Archive) Extract(ctx context.Context, to Store) error {
	source := a.Source(ctx)
	for p := range a.blobs {
		if _, err := to.Add(p.OID, func(w io.Writer) error { return source(p, w) }); err != nil {
			return fmt.Errorf("copy the saved LFS object %s: %w", p.OID, err)
		}
	}
	return nil
}

// Extend adds the objects of files, which it reads from the store from, and returns the commit of the larger archive.
func (a Archive) Extend(ctx context.Context, from Store, files []File) (string, error) {
	if len(files) == 0 {
		return a.commit, nil
	}
	var paths, ids, entries, tree strings.Builder
	for _, file := range files {
		paths.WriteString(from.Path(file.Pointer) + "\n")
	}
	// Git streams a file that is over core.bigFileThreshold, instead of reading it into memory.
	err := a.repo.Stream(ctx, strings.NewReader(paths.String()), &ids, "-c", "core.bigFileThreshold="+strconv.Itoa(8<<20), "-c", "core.compression=1",
		"hash-object", "-w", "--no-filters", "--stdin-paths")
	if err != nil {
		return "", err
	}
	blobs := map[string]string{}
	for p, blob := range a.blobs {
		blobs[p.OID] = blob
	}
	for i, blob := range strings.Fields(ids.String()) {
		blobs[files[i].OID] = blob
	}
	for _, oid := range slices.Sorted(maps.Keys(blobs)) {
		fmt.Fprintf(&entries, "100644 blob %s\t%s\n", blobs[oid], oid)
	}
	if err := a.repo.Stream(ctx, strings.NewReader(entries.String()), &tree, "mktree"); err != nil {
		return "", err
	}
	args := []string{"commit-tree", "-m", "Git LFS objects", strings.TrimSpace(tree.String())}
	if a.commit != "" {
		args = append(args, "-p", a.commit)
	}
	return a.repo.As("Dispatch", "dispatch@localhost").Output(ctx, args...)
}
