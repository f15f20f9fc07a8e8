// Package trash deletes folders in the background, and provides scratch folders that cannot be leaked by a crash.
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

// Bin is a folder in which everything is to be deleted, now or by the next Open.
type Bin struct {
	dir    string
	ctx    context.Context
	cancel context.CancelFunc
	// mu makes sure that no deletion starts after Close has begun to wait.
	mu      sync.Mutex
	running sync.WaitGroup
	// slots limits how many deletions run at once.
	slots chan struct{}
}

// Open returns the Bin in dir, and starts to delete whatever an earlier process left there.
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

// Scratch makes an empty folder. Whatever is not renamed out of it is deleted by Release, or by the next Open.
func (b *Bin) Scratch() (string, error) { return os.MkdirTemp(b.dir, "scratch-") }

// Take moves the folder at path into the Bin as a scratch folder, and returns its new path.
func (b *Bin) Take(path string) (string, error) {
	scratch := filepath.Join(b.dir, rand.Text())
	return scratch, os.Rename(path, scratch)
}

// Discard moves path away at once, and deletes it in the background. A missing path is no error. A path inside a btrfs
// subvolume cannot be moved out of it, and so is deleted in place before Discard returns.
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
		// An empty folder is removed at once, without waiting for a slot.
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

// Wait returns when everything that was discarded is gone. Nothing may be discarded while it waits.
func (b *Bin) Wait() { b.running.Wait() }

// Close interrupts deletion, which the next Open resumes.
func (b *Bin) Close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.Wait()
}

// remove is like os.RemoveAll, but can be interrupted, and also empties read-only folders.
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
