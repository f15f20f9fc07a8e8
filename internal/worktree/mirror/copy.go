package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/priority"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// maxCopiedBytes bounds the memory that the copy of one file takes. A larger file is left to git.
const maxCopiedBytes = 32 << 20

// Copied describes a folder that CopyFromCheckout has filled with some of a commit's files.
type Copied struct {
	Commit string

	listing Listing
	mu      sync.Mutex
	written map[string]index.Written
}

// CopyFromCheckout makes the folder dir, with those files of the start's commit that the user's checkout has unchanged. That takes
// less CPU than unpacking them, and needs no mirror. Nothing in the checkout is trusted: a file is written only if the
// bytes that were read hash to the commit's id for it.
//
// It does nothing and returns nil if there would be no gain. Otherwise Complete must follow.
func (s *Set) CopyFromCheckout(ctx context.Context, start source.Start, dir string) (*Copied, error) {
	if s.Cloner != nil || !start.WorthCopying(s.dir) {
		return nil, nil
	}
	listing, err := s.listInSource(ctx, start)
	if git.Refusal(err) != nil {
		return nil, nil // The source may have lost the commit, which the mirror still has.
	}
	if err != nil {
		return nil, err
	}
	checkout, err := os.OpenRoot(start.Location)
	if err != nil {
		return nil, fmt.Errorf("open the checkout: %w", err)
	}
	defer checkout.Close()

	byFolder := map[string][]index.File{}
	for _, file := range listing.Plain {
		folder := path.Dir(file.Path)
		byFolder[folder] = append(byFolder[folder], file)
	}
	copied := &Copied{Commit: start.Commit, listing: listing, written: make(map[string]index.Written, len(listing.Plain))}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(priority.Workers(ctx))
	for folder, files := range byFolder {
		// Each folder gets one goroutine, since the kernel adds files to a folder one at a time anyway.
		work := func() error { return copied.addFolder(ctx, checkout, dir, folder, files, start.Format) }
		if group.TryGo(work) {
			continue
		}
		if err = work(); err != nil {
			break
		}
	}
	if err := errors.Join(group.Wait(), err); err != nil {
		return nil, fmt.Errorf("copy the files of %s: %w", start.Location, err)
	}
	return copied, nil
}

// listInSource lists the start's commit through an empty repo that borrows the source's objects, so that git neither writes
// to the source nor reads its settings.
func (s *Set) listInSource(ctx context.Context, start source.Start) (Listing, error) {
	scratch, err := s.bin.Scratch()
	if err != nil {
		return Listing{}, err
	}
	defer s.bin.Release(scratch)
	if err := s.writeGitDir(ctx, IDOf(start), scratch, bareFiles(), nil); err != nil {
		return Listing{}, err
	}
	return list(ctx, git.Bare(scratch).With(start.Borrow()), start.Format, start.Commit, scratch)
}

// buffers holds the *bytes.Buffer values through which files are copied.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// addFolder copies the files of one folder into dir. It skips those that the checkout lacks, or has with other content.
func (c *Copied) addFolder(ctx context.Context, checkout *os.Root, dir, folder string, files []index.File, format string) error {
	// The last element makes this fail at once, and not block, if the user has a named pipe in the folder's place.
	from, err := checkout.OpenRoot(folder + "/.")
	if err != nil {
		return nil
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Join(dir, folder), 0o777); err != nil {
		return err
	}
	content := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(content)
	for _, file := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		content.Reset()
		if _, err := disk.CopyPlain(content, from.OpenFile, path.Base(file.Path), maxCopiedBytes); err != nil {
			continue
		}
		sum := index.NewBlobHash(format, int64(content.Len()))
		sum.Write(content.Bytes())
		if !bytes.Equal(sum.Sum(nil), file.ID) {
			continue
		}
		info, err := createFile(filepath.Join(dir, file.Path), content.Bytes(), file.Executable)
		if errors.Is(err, fs.ErrExist) {
			continue // The filesystem ignores the case of names, and git decides which file wins.
		}
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.written[file.Path] = index.Written{ID: file.ID, Info: info}
		c.mu.Unlock()
	}
	return nil
}

// createFile makes a file as git would, and returns its status.
func createFile(name string, content []byte, executable bool) (fs.FileInfo, error) {
	mode := fs.FileMode(0o666)
	if executable {
		mode = 0o777
	}
	// Without O_NONBLOCK, Go makes four more system calls for each file.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, mode)
	if err != nil {
		return nil, err
	}
	_, writeErr := file.Write(content)
	info, statErr := file.Stat()
	return info, errors.Join(writeErr, statErr, file.Close())
}

// Complete turns a folder that CopyFromCheckout has begun into what Checkout would have made.
func (s *Set) Complete(ctx context.Context, id ID, layout Layout, dir string, copied *Copied) error {
	gitDir := filepath.Join(dir, ".git")
	if err := s.writeTreeGitDir(ctx, id, gitDir, layout); err != nil {
		return err
	}
	missing := copied.listing.Others
	for _, file := range copied.listing.Plain {
		if _, found := copied.written[file.Path]; !found {
			missing = append(missing, file.Path)
		}
	}
	// Git writes its files before the index vouches for the copies. Otherwise it would read all those again, since they are
	// as new as the index.
	indexFile := filepath.Join(gitDir, "index")
	data := copied.listing.index
	if len(missing) > 0 {
		if err := os.WriteFile(indexFile, data, 0o666); err != nil {
			return err
		}
		err := git.Isolated(dir).Stream(ctx, strings.NewReader(strings.Join(missing, "\x00")+"\x00"), nil,
			"-c", "checkout.workers=0", "checkout-index", "--force", "--index", "-z", "--stdin")
		if err != nil {
			return fmt.Errorf("write the files that the checkout lacks: %w", err)
		}
		if data, err = os.ReadFile(indexFile); err != nil {
			return err
		}
	}
	if err := index.Vouch(data, id.Format, copied.written); err != nil {
		return err
	}
	return os.WriteFile(indexFile, data, 0o666)
}
