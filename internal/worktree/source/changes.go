package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/priority"
)

// Changes lists the paths in a checkout that differ from its HEAD, apart from ignored files.
func Changes(ctx context.Context, checkout string) ([]string, error) {
	// In the background, git must not take every core with its threads.
	parallel := fmt.Sprint("core.preloadIndex=", priority.Workers(ctx) > 0)
	paths, err := git.User(checkout).Records(ctx, "-c", parallel, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
	for i, line := range paths {
		paths[i] = line[min(len(line), len("XY ")):]
	}
	return paths, err
}

// CopyChanges copies a checkout's uncommitted changes into tree, which is a fresh checkout of the same commit, and returns
// the paths that it changed. It does not go into submodules.
//
// It syncs the copies before it returns. A repair after a power cut could not copy them again, since the checkout may have
// changed by then.
func CopyChanges(ctx context.Context, checkout, tree string) ([]string, error) {
	paths, err := Changes(ctx, checkout)
	if err != nil {
		return nil, err
	}
	if paths, err = expandNestedRepos(ctx, checkout, paths); err != nil {
		return nil, err
	}
	return paths, copyPaths(ctx, checkout, tree, paths)
}

// expandNestedRepos replaces each untracked repo, which git lists as a folder, by its files that are not ignored.
func expandNestedRepos(ctx context.Context, dir string, paths []string) (files []string, err error) {
	for _, path := range paths {
		if !strings.HasSuffix(path, "/") {
			files = append(files, path)
			continue
		}
		nested := filepath.Join(dir, path)
		inner, err := git.User(nested).Records(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		if err == nil {
			inner, err = expandNestedRepos(ctx, nested, inner)
		}
		if err != nil {
			return nil, err
		}
		for _, name := range inner {
			files = append(files, path+name)
		}
	}
	return files, nil
}

// copyPaths makes each of the paths in tree the same as in checkout, which includes deleting those that checkout lacks.
func copyPaths(ctx context.Context, checkout, tree string, paths []string) (err error) {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()

	// All removals come first, since a file may have taken the place of a folder or the reverse.
	files := map[string]fs.FileMode{}
	for _, path := range paths {
		info, err := os.Lstat(filepath.Join(checkout, path))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return err
		}
		present := err == nil && IsRealDir(filepath.Dir(filepath.Join(checkout, filepath.Clean(path))))
		if present && info.IsDir() && IsRealDir(filepath.Join(tree, path)) {
			continue
		}
		if present && (info.Mode().IsRegular() || info.Mode().Type() == fs.ModeSymlink) {
			files[path] = info.Mode()
		}
		if IsRealDir(filepath.Dir(filepath.Join(tree, path))) {
			if err := root.RemoveAll(filepath.Clean(path)); err != nil {
				return err
			}
		}
	}
	for path, mode := range files {
		if err := errors.Join(ctx.Err(), copyFile(filepath.Join(checkout, path), root, path, mode)); err != nil {
			return err
		}
	}
	return nil
}

// IsRealDir reports whether path is a folder, and no part of the path is a symlink.
func IsRealDir(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	if target != path {
		return false
	}
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func copyFile(from string, root *os.Root, path string, mode fs.FileMode) error {
	if err := root.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if mode.Type() == fs.ModeSymlink {
		link, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return root.Symlink(link, path)
	}
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	dst, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err == nil {
		_, err = io.Copy(dst, src)
		err = errors.Join(err, dst.Sync(), dst.Close())
	}
	return errors.Join(err, src.Close())
}
