package tool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// maxEditBytes is the size of the largest file that the tools will change, since they do so in memory.
const maxEditBytes = 32 << 20

// workspace confines the file tools to the worktrees. A path is first resolved to choose a worktree,
// and then opened through that worktree's os.Root, so that no symbolic link can lead outside.
type workspace struct {
	dir   string
	roots []*os.Root
	// readable are further folders, whose files only the read tool opens.
	readable []string
	// rules keep the files that a repo denies out of searches.
	rules policy.Context
}

// location is a file or folder inside a worktree.
type location struct {
	root *os.Root
	name string
}

func newWorkspace(dir string, roots []string) (*workspace, error) {
	w := &workspace{dir: realPath(dir)}
	for _, path := range roots {
		root, err := os.OpenRoot(realPath(path))
		if err != nil {
			return nil, fmt.Errorf("open the worktree: %w", err)
		}
		w.roots = append(w.roots, root)
	}
	return w, nil
}

// realPath resolves the symbolic links in an absolute path, of which only the start has to exist.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

func (w *workspace) abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(w.dir, path)
}

func (w *workspace) action(kind run.ActionKind, path string) run.Action {
	return run.Action{Kind: kind, Paths: []string{w.abs(path)}}
}

// locate returns the location that a path leads to, following symbolic links.
func (w *workspace) locate(path string) (location, error) { return w.inside(realPath(w.abs(path))) }

// openReadable opens a file in one of the readable folders. found is false if the path is in none of them.
func (w *workspace) openReadable(path string) (file *os.File, info fs.FileInfo, found bool, err error) {
	for _, folder := range w.readable {
		name, err := filepath.Rel(folder, w.abs(path))
		if err != nil || !filepath.IsLocal(name) {
			continue
		}
		root, err := os.OpenRoot(folder)
		if err != nil {
			return nil, nil, true, err
		}
		defer root.Close()
		file, info, err := location{root, name}.open()
		return file, info, true, err
	}
	return nil, nil, false, nil
}

// locateEntry is like locate, but if the path is itself a symbolic link, it returns the link.
func (w *workspace) locateEntry(path string) (location, error) {
	path = w.abs(path)
	return w.inside(filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path)))
}

// inside finds the worktree that contains a resolved path.
func (w *workspace) inside(path string) (location, error) {
	var names []string
	for _, root := range w.roots {
		if name, err := filepath.Rel(root.Name(), path); err == nil && filepath.IsLocal(name) {
			return location{root, name}, nil
		}
		names = append(names, root.Name())
	}
	return location{}, fmt.Errorf("%s is outside the worktrees; file tools reach only %s", path, strings.Join(names, ", "))
}

// displayPath returns a location's path from the working directory, which is how the model refers to it.
func (w *workspace) displayPath(loc location) string {
	path := filepath.Join(loc.root.Name(), loc.name)
	if rel, err := filepath.Rel(w.dir, path); err == nil {
		path = rel
	}
	return filepath.ToSlash(path)
}

// open opens a regular file or a folder, and refuses anything else. It does not block, even on a FIFO.
func (loc location) open() (*os.File, fs.FileInfo, error) {
	file, err := loc.root.OpenFile(loc.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, nil, errors.Join(fmt.Errorf("%s is not a regular file", loc.name), file.Close())
	}
	return file, info, nil
}

// fileState is the text and mode of a whole file. The zero value is a file that does not exist.
type fileState struct {
	text   string
	mode   fs.FileMode
	exists bool
}

// load reads a whole file. A missing file is not an error.
func (loc location) load() (fileState, error) {
	file, info, err := loc.open()
	if errors.Is(err, fs.ErrNotExist) {
		return fileState{}, nil
	}
	if err != nil {
		return fileState{}, err
	}
	defer file.Close()
	if info.Size() > maxEditBytes {
		return fileState{}, fmt.Errorf("%s is larger than the %d MiB that file tools can change", loc.name, maxEditBytes>>20)
	}
	data, err := io.ReadAll(file)
	return fileState{text: string(data), mode: info.Mode(), exists: true}, err
}

// save replaces the file atomically, so that neither a full disk nor a kill can leave it half written.
func (loc location) save(state fileState) error {
	dir := filepath.Dir(loc.name)
	if err := loc.root.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return atomicfile.WriteIn(loc.root, loc.name, []byte(state.text), atomicfile.Options{Perm: 0o666, ExactMode: state.mode})
}
