package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/disk"
)

// manyFilesIndex is the size, in bytes, of the index of a checkout that has about a thousand files.
const manyFilesIndex = 96 << 10

// Borrow returns the environment entry with which git, working in another repo, can read this one's objects. It returns ""
// unless the repo is local and has its whole history.
func (s Start) Borrow() string {
	if s.commonDir == "" || s.Partial || strings.ContainsRune(s.commonDir, filepath.ListSeparator) {
		return ""
	}
	if _, err := os.Stat(filepath.Join(s.commonDir, "shallow")); !errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + filepath.Join(s.commonDir, "objects")
}

// WorthCopying reports whether this is a checkout whose files are quicker to copy into the folder dir than to unpack from git's
// objects. It must have many, and be on the same filesystem, since another may be a slow one across a network.
func (s Start) WorthCopying(dir string) bool {
	if !s.Checkout || s.Commit == "" || s.Borrow() == "" {
		return false
	}
	index, indexErr := os.Stat(filepath.Join(s.gitDir, "index"))
	from, fromErr := os.Stat(s.Location)
	to, toErr := os.Stat(dir)
	if errors.Join(indexErr, fromErr, toErr) != nil {
		return false
	}
	return index.Size() >= manyFilesIndex && disk.StatusOf(from).Device == disk.StatusOf(to).Device
}
