package index

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/platform/disk"
)

// The limits on a sealed .git are far above what a new one holds.
const (
	maxEntries = 32
	maxBytes   = 256 << 20
)

var errTouched = errors.New("the tree is not as it was made")

// Seal returns a digest of the .git of a new tree, for Untouched, or "" if there can be none.
func Seal(dir string) string {
	seal, _, _ := readGitDir(dir)
	return seal
}

// readGitDir follows no link, and reads only plain files.
func readGitDir(dir string) (seal string, index []byte, written time.Time) {
	sum, entries, size := sha256.New(), 0, int64(0)
	err := filepath.Walk(filepath.Join(dir, ".git"), func(path string, info fs.FileInfo, err error) error {
		if entries++; err != nil || entries > maxEntries {
			return errTouched
		}
		var content []byte
		if !info.IsDir() {
			if size += info.Size(); !info.Mode().IsRegular() || size > maxBytes {
				return errTouched
			}
			content, err = read(path, info)
		}
		if path == filepath.Join(dir, ".git", "index") {
			index, written = content, info.ModTime()
		}
		fmt.Fprintln(sum, path[len(dir):], info.IsDir(), len(content))
		sum.Write(content)
		return err
	})
	if err != nil {
		return "", nil, written
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), index, written
}

func read(path string, info fs.FileInfo) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err := disk.CopyPlain(content, os.OpenFile, path, info.Size())
	return content.Bytes(), err
}

// Untouched reports whether a tree is surely as it was when sealed: the same .git, and the files of
// its index and no others. It runs no program.
func Untouched(ctx context.Context, dir, format, seal string) bool {
	now, data, written := readGitDir(dir)
	if seal == "" || now != seal {
		return false
	}
	entries, err := parse(data, format)
	if err != nil {
		return false
	}
	unseen := make(map[string]entry, len(entries))
	for _, e := range entries {
		unseen[string(e.path)] = e
	}
	err = filepath.WalkDir(dir, func(path string, file fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file.IsDir() && path[len(dir):] == "/.git":
			return fs.SkipDir
		case file.IsDir():
			return ctx.Err()
		}
		e, tracked := unseen[path[len(dir)+1:]]
		if info, err := file.Info(); err != nil || !tracked || !e.holds(path, info, format, written) {
			return errTouched
		}
		delete(unseen, string(e.path))
		return nil
	})
	return err == nil && len(unseen) == 0
}

// holds judges a file as git does: by its status, and by its content too if it is no older than the index.
func (e entry) holds(path string, info fs.FileInfo, format string, written time.Time) bool {
	// The device is left out, since a snapshot has its own.
	if stat := e.statOf(info); !bytes.Equal(stat[:16], e.stat[:16]) || !bytes.Equal(stat[20:], e.stat[20:]) {
		return false
	}
	if info.Mode().IsRegular() && (info.Mode()&0o100 != 0) != (e.mode()&0o100 != 0) {
		return false
	}
	if info.ModTime().Unix() < written.Unix() {
		return true
	}
	var content []byte
	err := errTouched
	if info.Mode().Type() == fs.ModeSymlink {
		var link string
		link, err = os.Readlink(path)
		content = []byte(link)
	} else if info.Mode().IsRegular() && info.Size() <= maxBytes {
		content, err = read(path, info)
	}
	sum := newHash(format)
	fmt.Fprintf(sum, "blob %d\x00", len(content))
	sum.Write(content)
	return err == nil && bytes.Equal(sum.Sum(nil), e.id)
}
