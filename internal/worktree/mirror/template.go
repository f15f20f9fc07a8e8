package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sync/semaphore"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/btrfs"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/reflink"
)

// Cloner is one way to make a copy-on-write clone of a folder.
type Cloner struct {
	Name string
	// Probe tries a clone in an empty folder. Its error wraps errors.ErrUnsupported if the filesystem cannot make one.
	Probe  func(dir string) error
	create func(dir string) error
	clone  func(ctx context.Context, from, to string) error
	// exact is true if cloned files keep their inode numbers and times, so that the template's index is valid for them.
	exact bool
}

// Cloners lists the ways to clone, the fastest first.
var Cloners = []*Cloner{
	{
		Name:   "btrfs",
		Probe:  btrfs.Probe,
		create: btrfs.Create,
		clone:  func(_ context.Context, from, to string) error { return btrfs.Snapshot(from, to) },
		exact:  true,
	},
	{
		Name:   reflink.Name,
		Probe:  reflink.Probe,
		create: func(dir string) error { return os.Mkdir(dir, 0o777) },
		clone:  reflink.Tree,
	},
}

// exclusive is the whole weight of a template's semaphore, which serves as a read-write lock that a context can cancel. A
// clone acquires a weight of 1. Moving the template to another commit acquires it all.
const exclusive = math.MaxInt32

func (s *Set) template(key string) string { return filepath.Join(s.Dir(key), "template") }

// cloneTemplate makes dir a clone of the files of commit, and returns a git index that is valid for them.
func (s *Set) cloneTemplate(ctx context.Context, id ID, commit, dir string) ([]byte, error) {
	template := s.template(id.Key)
	release, err := s.holdTemplate(ctx, id, template, commit)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(template, "index"))
	err = errors.Join(err, s.Cloner.clone(ctx, filepath.Join(template, "files"), dir))
	release()
	if err != nil {
		return data, fmt.Errorf("clone the template: %w", err)
	}
	if s.Cloner.exact {
		return data, nil
	}
	return data, index.Adopt(data, id.Format, dir)
}

// holdTemplate moves the template to commit if it is elsewhere, and keeps it there until release is called.
func (s *Set) holdTemplate(ctx context.Context, id ID, template, commit string) (release func(), err error) {
	leave, err := s.locks.Take(ctx, "template "+id.Key)
	if err != nil {
		return nil, err
	}
	defer leave()
	// A template that an earlier process made counts as empty. It may have lost files to a power cut, or be another
	// backend's.
	stored, _ := s.templates.LoadOrStore(id.Key, &templateState{users: semaphore.NewWeighted(exclusive)})
	state := stored.(*templateState)
	if _, err := os.Stat(template); errors.Is(err, fs.ErrNotExist) {
		state.commit = ""
	}
	if state.commit != commit {
		if err := state.users.Acquire(ctx, exclusive); err != nil {
			return nil, err
		}
		from := state.commit
		state.commit = ""
		err := s.moveTemplate(ctx, id, template, from, commit)
		state.users.Release(exclusive)
		if err != nil {
			return nil, err
		}
		state.commit = commit
	}
	return func() { state.users.Release(1) }, state.users.Acquire(ctx, 1)
}

type templateState struct {
	users *semaphore.Weighted
	// commit is what the template holds. It is empty unless this process has made the template, and finished it.
	commit string
}

// moveTemplate checks out another commit in the template. It starts from an empty folder if the old files cannot be reused.
func (s *Set) moveTemplate(ctx context.Context, id ID, template, from, to string) error {
	files := filepath.Join(template, "files")
	reusable, err := s.sameAttributes(ctx, id, from, to)
	if err == nil && !reusable {
		err = errors.Join(s.bin.Discard(template), os.Mkdir(template, 0o777), s.Cloner.create(files))
	}
	if err != nil {
		return err
	}
	tree := git.Isolated(files).With("GIT_DIR="+s.gitDir(id), "GIT_WORK_TREE="+files, "GIT_INDEX_FILE="+filepath.Join(template, "index"))
	return WriteFiles(ctx, tree, to)
}
