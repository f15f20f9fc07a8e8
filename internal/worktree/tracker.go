package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree/changes"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
)

// maxTrackedChanges is the number of changed files above which a whole capture is quicker.
const maxTrackedChanges = 2000

// specialAttributes matches the attributes under which git stores other bytes than a file has, whatever its line ends.
var specialAttributes = regexp.MustCompile(`\b(filter|ident|working-tree-encoding)\b`)

// tracker knows which files of a space have changed since its last checkpoint. It watches every folder that is not ignored.
type tracker struct {
	watcher *changes.Watcher
	work    string
	// attributes is the text of all the attribute files that have been seen.
	attributes string
}

// ruleFiles change how git sees other files.
var ruleFiles = []string{".git", ".gitignore", ".gitattributes", ".gitmodules"}

// changed returns the files and the new folders that the kernel has reported. plain is false if those are not all that has changed.
func (t *tracker) changed() (files, folders []string, plain bool) {
	batch := t.watcher.Drain()
	// Git takes a lock even for commands that change nothing.
	files = slices.DeleteFunc(batch.Files, func(name string) bool { return strings.Contains(name, "/.git/") && strings.HasSuffix(name, ".lock") })
	return files, batch.Folders, !batch.Lost && len(files) <= maxTrackedChanges && arePlain(files) && arePlain(batch.Folders)
}

// arePlain reports whether none of the paths is part of a .git folder, or a file of rules.
func arePlain(paths []string) bool {
	return !slices.ContainsFunc(paths, func(name string) bool {
		return slices.Contains(ruleFiles, path.Base(name)) || strings.Contains(name, "/.git/")
	})
}

// watchRepo watches all of a repo's folders that hold files of its last snapshot, or are not ignored. It reports whether any was new.
func (t *tracker) watchRepo(ctx context.Context, name string, capture snapshot.Capture) (grew bool, err error) {
	scan := folderScan{tracker: t, repo: name, capture: capture, tracked: map[string]bool{}}
	if capture.Last.Head != "" {
		folders, err := capture.Store.Records(ctx, "ls-tree", "-r", "-d", "-z", "--name-only", capture.Last.Head)
		if err != nil {
			return false, err
		}
		for _, folder := range folders {
			scan.tracked[folder] = true
		}
	}
	if err := scan.visit("."); err != nil {
		return false, err
	}
	err = scan.visitUntracked(ctx)
	return scan.grew, err
}

// watchNew watches those of a repo's new folders that are not ignored, and returns the files in them.
func (t *tracker) watchNew(ctx context.Context, name string, capture snapshot.Capture, folders []string) ([]string, error) {
	scan := folderScan{tracker: t, repo: name, capture: capture, untracked: folders, listsFiles: true}
	err := scan.visitUntracked(ctx)
	return scan.files, err
}

// folderScan is one walk through folders of a repo. Its paths are from the repo's top.
type folderScan struct {
	*tracker
	repo    string
	capture snapshot.Capture
	tracked map[string]bool
	// untracked are the folders that have yet to be asked about.
	untracked  []string
	listsFiles bool
	files      []string
	grew       bool
}

func (s *folderScan) visitUntracked(ctx context.Context) error {
	for len(s.untracked) > 0 {
		folders, err := s.capture.NotIgnored(ctx, s.untracked)
		if err != nil {
			return err
		}
		s.untracked = nil
		for _, folder := range folders {
			if err := s.visit(folder); err != nil {
				return err
			}
		}
	}
	return nil
}

// visit watches a folder, and then lists it, so that nothing can come in between unseen.
func (s *folderScan) visit(folder string) error {
	entries, err := s.watch(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		_, isSubmodule := s.capture.Submodules[name]
		if s.listsFiles && (!entry.IsDir() || entry.Name() == ".git") {
			s.files = append(s.files, name)
		}
		switch {
		case entry.Name() == ".gitattributes":
			err = s.readAttributes(name)
		case !entry.IsDir() || isSubmodule:
		case entry.Name() == ".git":
			err = s.watchGitDir(name)
		case s.tracked[name]:
			err = s.visit(name)
		default:
			s.untracked = append(s.untracked, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// watch watches a folder, and returns its entries. One that is gone again has none.
func (s *folderScan) watch(folder string) ([]fs.DirEntry, error) {
	name := path.Join(s.repo, folder)
	isNew, err := s.watcher.Add(name)
	if errors.Is(err, fs.ErrNotExist) && folder != "." {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	s.grew = s.grew || isNew
	return os.ReadDir(filepath.Join(s.work, name))
}

// watchGitDir watches the parts of a .git folder that a snapshot reads. Objects alone change nothing.
func (s *folderScan) watchGitDir(folder string) error {
	entries, err := s.watch(folder)
	for _, entry := range entries {
		holdsState := slices.Contains([]string{"refs", "info", "logs", "reftable"}, entry.Name()) || path.Base(folder) != ".git"
		if entry.IsDir() && holdsState && err == nil {
			err = s.watchGitDir(path.Join(folder, entry.Name()))
		}
	}
	return err
}

func (s *folderScan) readAttributes(name string) error {
	const maxBytes = 1 << 20
	root, err := os.OpenRoot(s.capture.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var text strings.Builder
	_, err = disk.CopyPlain(&text, root.OpenFile, name, maxBytes)
	if !strings.Contains(s.attributes, text.String()) {
		s.attributes += text.String() + "\n"
	}
	return err
}
