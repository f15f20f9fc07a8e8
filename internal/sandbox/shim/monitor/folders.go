//go:build unix

package monitor

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
)

// sizeOfFolders returns the number of bytes in use on the given mounts.
func sizeOfFolders(mounts []string) (size int64) {
	for _, mount := range mounts {
		var stat syscall.Statfs_t
		if syscall.Statfs(mount, &stat) == nil {
			size += int64((stat.Blocks - stat.Bfree) * uint64(stat.Bsize))
		}
	}
	return size
}

// largestFiles returns the largest files on the mounts, as many as add up to size. It does not descend into other mounts,
// such as a worktree below /tmp.
func largestFiles(mounts []string, size int64) []string {
	type file struct {
		path string
		size int64
	}
	var files []file
	for _, mount := range mounts {
		var top syscall.Stat_t
		if syscall.Lstat(mount, &top) != nil {
			continue
		}
		// Files that cannot be read are skipped.
		_ = filepath.WalkDir(mount, func(path string, entry fs.DirEntry, _ error) error {
			var stat syscall.Stat_t
			ours := syscall.Lstat(path, &stat) == nil && stat.Dev == top.Dev
			switch {
			case !ours && entry != nil && entry.IsDir():
				return fs.SkipDir
			case ours && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Blocks > 0:
				files = append(files, file{path, stat.Blocks * 512})
			}
			return nil
		})
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(b.size, a.size) })
	var paths []string
	for _, f := range files {
		if size <= 0 {
			break
		}
		paths = append(paths, f.path)
		size -= f.size
	}
	return paths
}
