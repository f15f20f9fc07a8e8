package gitgate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/keylock"
)

// mirroredRefs are the prefixes of the refs that a mirror always has. Others are fetched when a client asks for them.
var mirroredRefs = []string{"refs/heads/", "refs/tags/", "refs/notes/"}

// mirror is the gate's bare copy of one upstream. It never drops an object, because a request in flight
// may rely on it. Git objects enter it only from the upstream, never directly from the agent.
type mirror struct {
	Repo
	config *Config
	dir    string
	// locks lets only one refresh run at a time.
	locks *keylock.Locks
}

func (m *mirror) git() git.Git { return git.Bare(m.dir) }

// refresh fetches the refs under the given prefixes from the upstream. It creates the mirror on first use.
func (m *mirror) refresh(ctx context.Context, prefixes []string) error {
	release, err := m.locks.Take(ctx, "refresh")
	if err != nil {
		return fmt.Errorf("wait for another fetch from the upstream: %w", err)
	}
	defer release()
	if err := os.MkdirAll(m.config.Dir, 0o700); err != nil {
		return fmt.Errorf("create the git gate's folder: %w", err)
	}
	summary := "the server cannot read the upstream of " + m.Name + "; its owner should check the address and the credentials"
	err = m.withRemote(ctx, false, func(upstream remote) error {
		if err := m.create(ctx, upstream); err != nil {
			return upstream.describeError(summary, err)
		}
		return upstream.describeError(summary, m.fetch(ctx, upstream, prefixes))
	})
	if err != nil {
		return err
	}
	if m.config.Refreshed == nil {
		return nil
	}
	return m.config.Refreshed(ctx, m.Repo, m.git())
}

// create makes the mirror unless it exists. It uses git clone rather than git init, because a clone learns
// the upstream's hash function and default branch, and declines to borrow objects from a shallow repo.
func (m *mirror) create(ctx context.Context, upstream remote) error {
	_, err := os.Stat(m.dir)
	if err == nil {
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("look for the mirror: %w", err)
	}
	// The clone is renamed into place, so that a mirror which exists is complete.
	scratch, err := os.MkdirTemp(m.config.Dir, "clone")
	if err != nil {
		return fmt.Errorf("create a folder for the mirror: %w", err)
	}
	args := []string{"clone", "--quiet", "--bare", "--no-local", "--no-reject-shallow", "--template=", "--config=lfs.storage=lfs"}
	if m.config.Objects != nil {
		for _, objects := range m.config.Objects(m.Name) {
			args = append(args, "--reference-if-able="+filepath.Dir(objects))
		}
	}
	if err := upstream.Run(ctx, append(args, "--", upstream.url, scratch)...); err != nil {
		return errors.Join(err, os.RemoveAll(scratch))
	}
	return os.Rename(scratch, m.dir)
}

func (m *mirror) fetch(ctx context.Context, upstream remote, prefixes []string) error {
	if err := git.ClearLocks(m.dir, "."); err != nil {
		return fmt.Errorf("clear the mirror's stale locks: %w", err)
	}
	args := []string{
		"fetch", "--quiet", "--prune", "--no-tags", "--update-shallow", "--no-auto-gc", "--no-recurse-submodules",
		"--no-write-fetch-head", "--no-show-forced-updates", "--", upstream.url,
	}
	for _, prefix := range prefixes {
		args = append(args, "+"+prefix+"*:"+prefix+"*")
	}
	return upstream.With("GIT_DIR="+m.dir).Run(ctx, args...)
}
