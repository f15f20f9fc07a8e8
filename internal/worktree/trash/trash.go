// Package trash deletes folders in the background, and lends scratch folders that no crash can leak.
package trash

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/dispatch/dispatch/internal/platform/priority"
	"github.com/dispatch/dispatch/internal/worktree/btrfs"
)

// Bin is a folder whose contents are all doomed.
type Bin struct {
	dir     string
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex // orders the start of a deletion with Close
	running sync.WaitGroup
	slots   chan struct{} // bounds the deletions in progress
}

// Open starts to delete whatever an earlier process left in dir.
func Open(dir string) (*Bin, error) {
	left, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	b := &Bin{dir: dir, slots: make(chan struct{}, 2)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	for _, entry := range left {
		b.Release(filepath.Join(dir, entry.Name()))
	}
	return b, nil
}

// Scratch makes an empty folder. What is not renamed out of it is deleted by Release or the next Open.
func (b *Bin) Scratch() (string, error) { return os.MkdirTemp(b.dir, "scratch-") }

// Take makes the folder at path a scratch folder, and returns its new path.
func (b *Bin) Take(path string) (string, error) {
	scratch := filepath.Join(b.dir, rand.Text())
	return scratch, os.Rename(path, scratch)
}

// Discard makes path vanish at once and deletes it later. A missing path is no error.
// What is inside a btrfs subvolume cannot be moved out, and is deleted in place.
func (b *Bin) Discard(path string) error {
	doomed, err := b.Take(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if errors.Is(err, syscall.EXDEV) {
		return remove(context.Background(), path)
	}
	if err == nil {
		b.Release(doomed)
	}
	return err
}

// Release deletes a scratch folder in the background, at low priority.
func (b *Bin) Release(scratch string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return
	}
	b.running.Go(func() {
		if os.Remove(scratch) == nil {
			return
		}
		b.slots <- struct{}{}
		defer func() { <-b.slots }()
		err := priority.Low(b.ctx, func(ctx context.Context) error { return remove(ctx, scratch) })
		if err != nil && b.ctx.Err() == nil {
			slog.Warn("cannot delete a discarded folder; the next start tries again", "path", scratch, "error", err)
		}
	})
}

// Wait returns when all that was discarded is gone. Nothing may be discarded meanwhile.
func (b *Bin) Wait() { b.running.Wait() }

// Close interrupts deletion, which the next Open resumes.
func (b *Bin) Close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.Wait()
}

// remove is os.RemoveAll, except that it can be interrupted and gets into read-only folders.
func remove(ctx context.Context, path string) error {
	err := filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if !entry.IsDir() {
			return os.Remove(name)
		}
		if info, err := entry.Info(); err == nil && btrfs.Destroy(name, info) {
			return fs.SkipDir
		}
		return os.Chmod(name, 0o700)
	})
	if ctx.Err() != nil {
		return err
	}
	return os.RemoveAll(path)
}
