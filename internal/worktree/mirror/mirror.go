// Package mirror keeps Dispatch's own bare copy of each source repo, and makes new trees from it.
//
// Trees and saved work borrow a mirror's objects, so a mirror never drops one: each commit that it fetches is pinned under
// refs/pins. A sandbox can read only a View of a mirror. Where the filesystem has copy-on-write, a mirror also has a
// template, which is a checkout from which new trees are cloned.
package mirror

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/worktree/source"
	"github.com/dispatch/dispatch/internal/worktree/trash"
)

// ID names one mirror.
type ID struct {
	// Key is the name of the mirror's folder, derived from the source's location. Format is its hash function.
	Key    string `json:"key"`
	Format string `json:"format"`
}

// IDOf returns the id of a source's mirror, which need not exist.
func IDOf(start source.Start) ID {
	sum := sha256.Sum256([]byte(start.Format + start.Location))
	return ID{Key: fmt.Sprintf("%x", sum[:12]), Format: start.Format}
}

// Set is all the mirrors in a folder.
type Set struct {
	// Cloner makes copy-on-write clones for new trees. If it is nil, git writes their files. Set it before first use.
	Cloner *Cloner

	dir   string
	bin   *trash.Bin
	locks keylock.Locks

	// configs holds git's default config for each object format. The lock "config" guards it.
	configs map[string]string
	// known holds a *gitCache for each mirror's key.
	known sync.Map
	// setups holds what the latest commits provide for agents, by the mirror's key and the commit.
	setups *lru.Cache[string, agentsetup.Setup]
	// templates holds a *templateState for each mirror's key.
	templates sync.Map

	mu sync.Mutex
	// recent holds the last Update of each location.
	recent map[string]lastUpdate
}

// lastUpdate holds the arguments and the result of an Update, which the callers that waited for it may share.
type lastUpdate struct {
	src    run.Source
	access source.Access
	asked  time.Time
	id     ID
	start  source.Start
}

// New returns the mirrors in dir.
func New(dir string, bin *trash.Bin) *Set {
	setups, _ := lru.New[string, agentsetup.Setup](maxCachedSetups) // It fails only for a size below one.
	return &Set{dir: dir, bin: bin, setups: setups, configs: map[string]string{}, recent: map[string]lastUpdate{}}
}

// Dir returns the folder that holds a mirror and its template.
func (s *Set) Dir(key string) string { return filepath.Join(s.dir, key) }

func (s *Set) gitDir(id ID) string { return filepath.Join(s.Dir(id.Key), "repo.git") }

// Touch marks a mirror as used now.
func (s *Set) Touch(key string) error { return os.Chtimes(s.Dir(key), time.Time{}, time.Now()) }

// Unused lists the keys of the mirrors that have been neither made nor touched since before.
func (s *Set) Unused(before time.Time) (keys []string, err error) {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().Before(before) {
			keys = append(keys, entry.Name())
		}
	}
	return keys, err
}

// Holds reports whether a mirror exists and has all of the commits. Empty ids are skipped.
func (s *Set) Holds(ctx context.Context, id ID, commits ...string) bool {
	for _, commit := range commits {
		if commit == "" {
			continue
		}
		if found, _ := s.Git(id).Commit(ctx, commit); found == "" {
			return false
		}
	}
	return source.IsRealDir(s.gitDir(id))
}

// DeleteTemplate deletes a mirror's template, which is made again when it is next needed. Nothing may be using it.
func (s *Set) DeleteTemplate(key string) error {
	s.templates.Delete(key)
	return s.bin.Discard(s.template(key))
}

// Delete deletes a mirror and its template. Nothing may be using either.
func (s *Set) Delete(key string) error {
	s.templates.Delete(key)
	s.known.Delete(key)
	return s.bin.Discard(s.Dir(key))
}

// Objects returns the folder that has all of a mirror's objects.
func (s *Set) Objects(id ID) string { return filepath.Join(s.gitDir(id), "objects") }

// Git runs commands in a mirror.
func (s *Set) Git(id ID) git.Git { return git.Bare(s.gitDir(id)) }

// Update makes a mirror hold the commit at which src starts now, and the source's default branch.
//
// Callers that wait at the same time share one update. Even so, none gets a result that was asked for before its own call,
// or that was obtained with another caller's token.
func (s *Set) Update(ctx context.Context, src run.Source, access source.Access) (ID, source.Start, error) {
	called := time.Now()
	release, err := s.locks.Take(ctx, "source "+src.Location)
	if err != nil {
		return ID{}, source.Start{}, err
	}
	defer release()
	s.mu.Lock()
	last := s.recent[src.Location]
	s.mu.Unlock()
	if reflect.DeepEqual(last.src, src) && last.access == access && last.asked.After(called) {
		return last.id, last.start, nil
	}

	asked := time.Now()
	start, err := source.Resolve(ctx, src, access)
	if err != nil {
		return ID{}, start, err
	}
	id := IDOf(start)
	if start.Commit, err = s.fetch(ctx, id, start, access); err != nil {
		return ID{}, start, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent[src.Location] = lastUpdate{src: src, access: access, asked: asked, id: id, start: start}
	return id, start, nil
}
