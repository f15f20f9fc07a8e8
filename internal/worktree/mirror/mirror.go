// Package mirror keeps our own copy of each source repo. Trees and saved work borrow its objects,
// so it never drops one. A sandbox reads only a View of it.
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

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/worktree/source"
	"github.com/dispatch/dispatch/internal/worktree/trash"
)

// ID names one mirror.
type ID struct {
	Key    string `json:"key"`
	Format string `json:"format"`
}

// Set is all the mirrors in a folder.
type Set struct {
	// Cloner, if set before first use, is how trees get their files.
	Cloner *Cloner

	dir   string
	bin   *trash.Bin
	locks keylock.Locks

	configs   map[string]string // by object format, under the lock "config"
	known     sync.Map          // *knowledge by key
	templates sync.Map          // *templateState by key

	mu     sync.Mutex
	recent map[string]answer // by location
}

type answer struct {
	src    run.Source
	access source.Access
	asked  time.Time
	id     ID
	start  source.Start
}

// New returns the mirrors in dir.
func New(dir string, bin *trash.Bin) *Set {
	return &Set{dir: dir, bin: bin, configs: map[string]string{}, recent: map[string]answer{}}
}

// Dir is the folder of a mirror and its template.
func (s *Set) Dir(key string) string { return filepath.Join(s.dir, key) }

func (s *Set) gitDir(id ID) string { return filepath.Join(s.Dir(id.Key), "repo.git") }

// Touch marks a mirror as used now.
func (s *Set) Touch(key string) error { return os.Chtimes(s.Dir(key), time.Time{}, time.Now()) }

// Unused lists the keys of the mirrors that were made, and last touched, before a time.
func (s *Set) Unused(before time.Time) (keys []string, err error) {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && info.ModTime().Before(before) {
			keys = append(keys, entry.Name())
		}
	}
	return keys, err
}

// Holds reports whether a mirror exists, and has those of the commits that are not "".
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

// Shed deletes a mirror's template, and with whole the mirror too. Nothing may be using either.
func (s *Set) Shed(key string, whole bool) error {
	s.templates.Delete(key)
	if !whole {
		return s.bin.Discard(s.template(key))
	}
	s.known.Delete(key)
	return s.bin.Discard(s.Dir(key))
}

// Objects is the folder of all of a mirror's objects.
func (s *Set) Objects(id ID) string { return filepath.Join(s.gitDir(id), "objects") }

// Git runs commands in a mirror.
func (s *Set) Git(id ID) git.Git { return git.Bare(s.gitDir(id)) }

// Update makes a mirror hold the commit at which src starts now, and its default branch. Callers
// that wait together share one update, yet none gets an answer that is older than its call, or
// that another's token obtained.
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
	sum := sha256.Sum256([]byte(start.Format + start.Location))
	id := ID{Key: fmt.Sprintf("%x", sum[:12]), Format: start.Format}
	if start.Commit, err = s.fetch(ctx, id, start, access); err != nil {
		return ID{}, start, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent[src.Location] = answer{src, access, asked, id, start}
	return id, start, nil
}
