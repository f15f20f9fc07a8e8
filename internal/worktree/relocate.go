package worktree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/platform/durable"
)

const (
	// locationFile holds the path that the data folder had when the links to its mirrors were last set.
	locationFile = "location"
	// alternatesFile is where a git folder lists, by absolute paths, the object folders that it borrows from.
	alternatesFile = "objects/info/alternates"
	// maxAlternatesBytes is far more than Dispatch ever writes there. The limit guards against a file that an agent wrote.
	maxAlternatesBytes = 64 << 10
)

// inMirror matches the part of a path, below the data folder, that names the objects of a mirror or of one of its views.
var inMirror = regexp.MustCompile(`[/\\]mirrors[/\\][^/\\]+[/\\]repo\.git[/\\]objects([/\\]views[/\\]\w+[/\\]objects)?$`)

// relocate handles a data folder that has been moved, copied or restored. Stores and trees name their mirrors by absolute
// paths, so it points them at the mirrors in this folder. Otherwise they would break, either at once or when the original
// folder is deleted.
//
// A failure, such as a full disk or an odd file of an agent's, does not stop the server. The next start tries again.
func (m *Manager) relocate() {
	record := filepath.Join(m.dir, locationFile)
	if last, err := os.ReadFile(record); err == nil && string(last) == m.dir {
		return
	}
	err := errors.Join(m.relinkStores(), m.relinkTrees())
	if err == nil {
		err = durable.WriteFile(record, []byte(m.dir))
	}
	if err != nil {
		slog.Error("not all work could be linked to the mirrors in this data folder; the next start tries again", "error", err)
	}
}

func (m *Manager) relinkStores() error {
	saved, err := os.OpenRoot(m.savedDir(""))
	if err != nil {
		return err
	}
	defer saved.Close()
	lists, err := fs.Glob(saved.FS(), "*/*.git/"+alternatesFile)
	if err != nil {
		return err
	}
	var failures []error
	for _, list := range lists {
		failures = append(failures, m.relink(saved, list))
	}
	return errors.Join(failures...)
}

func (m *Manager) relinkTrees() error {
	spaceIDs, err := m.Spaces()
	if err != nil {
		return err
	}
	var failures []error
	for _, id := range spaceIDs {
		// A crash during replace can leave the new trees in nextFolder.
		for _, dir := range []string{m.root(id), filepath.Join(m.root(id), nextFolder)} {
			if err := m.relinkSpace(dir); err != nil {
				failures = append(failures, fmt.Errorf("space %s: %w", id, err))
			}
		}
	}
	return errors.Join(failures...)
}

func (m *Manager) relinkSpace(dir string) error {
	mf, found, err := readManifest(filepath.Join(dir, manifestFile))
	if err != nil {
		return err
	}
	if !found {
		return nil
	}
	// An agent's symlinks cannot lead out of this root.
	work, err := os.OpenRoot(workFolderOf(dir))
	if err != nil {
		return err
	}
	defer work.Close()
	var failures []error
	for _, r := range mf.Repos {
		failures = append(failures, m.relink(work, filepath.Join(r.Work.Name, ".git", alternatesFile)))
	}
	return errors.Join(failures...)
}

// relink rewrites one alternates file, if it exists and names a mirror in another data folder.
func (m *Manager) relink(root *os.Root, list string) error {
	file, err := root.OpenFile(list, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() > maxAlternatesBytes {
		return fmt.Errorf("%s is not git's list of object folders", list)
	}
	old, err := io.ReadAll(io.LimitReader(file, maxAlternatesBytes))
	if err != nil {
		return err
	}
	lines := strings.Split(string(old), "\n")
	for i, line := range lines {
		if tail := inMirror.FindString(line); tail != "" {
			lines[i] = m.dir + tail
		}
	}
	updated := strings.Join(lines, "\n")
	if updated == string(old) {
		return nil
	}
	// Windows cannot replace a file that is open.
	_ = file.Close()
	return replaceIn(root, list, updated)
}

// replaceIn is durable.WriteFile for a folder that an agent can write to. It follows no symlink out of root.
func replaceIn(root *os.Root, name, content string) error {
	if err := atomicfile.WriteIn(root, name, []byte(content), atomicfile.Options{Perm: 0o666, Sync: true}); err != nil {
		return err
	}
	return durable.Sync(filepath.Join(root.Name(), filepath.Dir(name)))
}
