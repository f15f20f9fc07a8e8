package mirror

import (
	"context"
	"errors"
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

// Cloner is a way to copy a folder on write.
type Cloner struct {
	Name string
	// Probe tries it in an empty folder. The error wraps errors.ErrUnsupported if it cannot work there.
	Probe  func(dir string) error
	create func(dir string) error
	clone  func(ctx context.Context, from, to string) error
	// exact is true if clones keep their inode numbers and times, so that the template's index fits them.
	exact bool
}

// Cloners has the best first.
var Cloners = []*Cloner{
	{
		Name: "btrfs", Probe: btrfs.Probe, create: btrfs.Create, exact: true,
		clone: func(_ context.Context, from, to string) error { return btrfs.Snapshot(from, to) },
	},
	{Name: reflink.Name, Probe: reflink.Probe, create: func(dir string) error { return os.Mkdir(dir, 0o777) }, clone: reflink.Tree},
}

// everyone is the weight that it takes to move a template. Each clone of it takes one.
const everyone = math.MaxInt32

func (s *Set) template(key string) string { return filepath.Join(s.Dir(key), "template") }

// cloneTemplate makes dir hold the files of commit, and returns an index for them.
func (s *Set) cloneTemplate(ctx context.Context, id ID, commit, dir string) ([]byte, error) {
	template := s.template(id.Key)
	release, err := s.holdTemplate(ctx, id, template, commit)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(template, "index"))
	err = errors.Join(err, s.Cloner.clone(ctx, filepath.Join(template, "files"), dir))
	release()
	if err != nil || s.Cloner.exact {
		return data, err
	}
	return data, index.Adopt(data, id.Format, dir)
}

// holdTemplate keeps the template at commit until release is called.
func (s *Set) holdTemplate(ctx context.Context, id ID, template, commit string) (release func(), err error) {
	leave, err := s.locks.Take(ctx, "template "+id.Key)
	if err != nil {
		return nil, err
	}
	defer leave()
	// A template from before this process may have lost files to a power cut, or be another backend's.
	stored, _ := s.templates.LoadOrStore(id.Key, &templateState{users: semaphore.NewWeighted(everyone)})
	state := stored.(*templateState)
	if _, err := os.Stat(template); errors.Is(err, fs.ErrNotExist) {
		state.commit = ""
	}
	if state.commit != commit {
		if err := state.users.Acquire(ctx, everyone); err != nil {
			return nil, err
		}
		from := state.commit
		state.commit = ""
		err := s.moveTemplate(ctx, id, template, from, commit)
		if state.users.Release(everyone); err != nil {
			return nil, err
		}
		state.commit = commit
	}
	return func() { state.users.Release(1) }, state.users.Acquire(ctx, 1)
}

type templateState struct {
	users *semaphore.Weighted
	// commit is empty unless this process has made the template, and whole.
	commit string
}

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
