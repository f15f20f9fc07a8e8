package gitgate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/keylock"
)

// copied are the refs that a stage always has. Others are fetched when a client names them.
var copied = []string{"refs/heads/", "refs/tags/", "refs/notes/"}

// stage is the gate's bare copy of one upstream. It never drops an object, since a request in
// flight may rely on it, and no git object that an agent sent ever enters it.
type stage struct {
	Repo
	config *Config
	dir    string
	turns  *keylock.Locks
}

func (s *stage) git() git.Git { return git.Bare(s.dir) }

// refresh brings the refs under some prefixes up to date. Only what is new is transferred.
func (s *stage) refresh(ctx context.Context, prefixes []string) error {
	release, err := s.turns.Take(ctx, "refresh")
	if err != nil {
		return err
	}
	defer release()
	if err := os.MkdirAll(s.config.Dir, 0o700); err != nil {
		return err
	}
	err = s.reach(ctx, false, func(l link) error {
		err := s.create(ctx, l)
		if err == nil {
			err = s.fetch(ctx, l, prefixes)
		}
		return l.explain("the server cannot read the upstream of "+s.Name+"; its owner should check the address and the credentials", err)
	})
	if err != nil || s.config.Refreshed == nil {
		return err
	}
	return s.config.Refreshed(ctx, s.Repo, s.git())
}

// create clones, because that learns the upstream's hash function and default branch, and passes
// over a lender that is shallow.
func (s *stage) create(ctx context.Context, l link) error {
	if _, err := os.Stat(s.dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	scratch, err := os.MkdirTemp(s.config.Dir, "clone")
	if err != nil {
		return err
	}
	args := []string{"clone", "--quiet", "--bare", "--no-local", "--no-reject-shallow", "--template=", "--config=lfs.storage=lfs"}
	if s.config.Objects != nil {
		for _, objects := range s.config.Objects(s.Name) {
			args = append(args, "--reference-if-able="+filepath.Dir(objects))
		}
	}
	if err := l.Run(ctx, append(args, "--", l.url, scratch)...); err != nil {
		return errors.Join(err, os.RemoveAll(scratch))
	}
	return os.Rename(scratch, s.dir)
}

func (s *stage) fetch(ctx context.Context, l link, prefixes []string) error {
	if err := git.ClearLocks(s.dir, "."); err != nil {
		return err
	}
	args := []string{
		"fetch", "--quiet", "--prune", "--no-tags", "--update-shallow", "--no-auto-gc", "--no-recurse-submodules",
		"--no-write-fetch-head", "--no-show-forced-updates", "--", l.url,
	}
	for _, prefix := range prefixes {
		args = append(args, "+"+prefix+"*:"+prefix+"*")
	}
	return l.With("GIT_DIR="+s.dir).Run(ctx, args...)
}
