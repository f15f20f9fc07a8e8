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

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// maxEditBytes bounds a file that is changed in memory.
const maxEditBytes = 32 << 20

// workspace confines the file tools to the worktrees. Paths are resolved to
// choose a worktree, and then opened through its os.Root, which no link can lead out of.
type workspace struct {
	dir   string
	roots []*os.Root
}

// place is a file or folder inside a worktree.
type place struct {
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

// realPath resolves the links in as much of an absolute path as exists.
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

// locate finds what a path leads to.
func (w *workspace) locate(path string) (place, error) { return w.inside(realPath(w.abs(path))) }

// locateEntry finds the path itself, even if it is a link.
func (w *workspace) locateEntry(path string) (place, error) {
	path = w.abs(path)
	return w.inside(filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path)))
}

func (w *workspace) inside(path string) (place, error) {
	var names []string
	for _, root := range w.roots {
		if name, err := filepath.Rel(root.Name(), path); err == nil && filepath.IsLocal(name) {
			return place{root, name}, nil
		}
		names = append(names, root.Name())
	}
	return place{}, fmt.Errorf("%s is outside the worktrees; file tools reach only %s", path, strings.Join(names, ", "))
}

// shown is how the model should name a place.
func (w *workspace) shown(p place) string {
	path := filepath.Join(p.root.Name(), p.name)
	if rel, err := filepath.Rel(w.dir, path); err == nil {
		path = rel
	}
	return filepath.ToSlash(path)
}

// open opens a regular file or a folder. It never blocks, as opening a FIFO would.
func (p place) open() (*os.File, fs.FileInfo, error) {
	file, err := p.root.OpenFile(p.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", p.name)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// content is a whole file. The zero value is a file that does not exist.
type content struct {
	text   string
	mode   fs.FileMode
	exists bool
}

func (p place) load() (content, error) {
	file, info, err := p.open()
	if errors.Is(err, fs.ErrNotExist) {
		return content{}, nil
	} else if err != nil {
		return content{}, err
	}
	defer file.Close()
	if info.Size() > maxEditBytes {
		return content{}, fmt.Errorf("%s is larger than the %d MiB that file tools can change", p.name, maxEditBytes>>20)
	}
	data, err := io.ReadAll(file)
	return content{text: string(data), mode: info.Mode(), exists: true}, err
}

// save replaces the file in one step, so that a full disk or a kill never leaves half of it.
func (p place) save(c content) error {
	dir := filepath.Dir(p.name)
	if err := p.root.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return atomicfile.WriteIn(p.root, p.name, []byte(c.text), atomicfile.Options{Perm: 0o666, ExactMode: c.mode})
}
