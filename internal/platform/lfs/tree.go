package lfs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// TreeConfig is the git configuration that makes a tree use LFS. With it, an object that cannot be downloaded leaves a
// pointer and a warning, and does not fail the checkout.
var TreeConfig = []string{
	"filter.lfs.process=git-lfs filter-process", "filter.lfs.clean=git-lfs clean -- %f", "filter.lfs.smudge=git-lfs smudge -- %f",
	"filter.lfs.required=true", "lfs.skipDownloadErrors=true", "lfs.locksVerify=false",
}

// TreeStore returns the LFS store of a tree that no agent has touched.
func TreeStore(tree string) Store { return Store{Dir: filepath.Join(tree, ".git", "lfs")} }

// Unfilled lists the LFS files that are still pointers, in a tree that no agent has touched.
func Unfilled(ctx context.Context, tree string) (files []File, err error) {
	paths, err := git.Isolated(tree).Records(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ":(attr:filter=lfs)")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	for _, path := range paths {
		info, unreadable := root.Lstat(path)
		if unreadable != nil || !info.Mode().IsRegular() || info.Size() > MaxPointerBytes {
			continue
		}
		var text strings.Builder
		if _, err := disk.CopyPlain(&text, root.OpenFile, path, MaxPointerBytes); err != nil {
			return nil, err
		}
		if pointer, ok := Parse(text.String()); ok {
			files = append(files, File{pointer, path})
		}
	}
	return files, nil
}

// Fill replaces pointer files by their objects, which the tree's store must have. The tree must have TreeConfig.
func Fill(ctx context.Context, tree string, files []File) (err error) {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	filled := map[string]bool{}
	for _, file := range files {
		if err := overwrite(root, file.Path, TreeStore(tree).Path(file.Pointer)); err != nil {
			return err
		}
		filled[file.Path] = true
	}

	// The index has the pointers' sizes, and git reports a file of another size as modified without reading it. Adding the
	// entries again clears those sizes, so that the refresh compares contents.
	repo := git.Isolated(tree)
	entries, err := repo.Records(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return err
	}
	var updates strings.Builder
	for _, entry := range entries {
		if _, path, _ := strings.Cut(entry, "\t"); filled[path] {
			updates.WriteString(entry + "\x00")
		}
	}
	if err := repo.Stream(ctx, strings.NewReader(updates.String()), nil, "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	return repo.Run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh")
}

func overwrite(root *os.Root, path, from string) error {
	object, err := os.Open(from)
	if err != nil {
		return err
	}
	file, err := root.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err == nil {
		_, err = io.Copy(file, object)
		err = errors.Join(err, file.Close())
	}
	return errors.Join(err, object.Close())
}
