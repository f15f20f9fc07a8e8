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

// These limit the .git folder that is sealed. They are far above what a new one holds.
const (
	maxEntries = 32
	maxBytes   = 256 << 20
)

var errTouched = errors.New("the tree is not as it was made")

// Seal returns a digest of a new tree's .git folder, for a later call of Untouched. It returns "" if it cannot make one.
func Seal(dir string) string {
	seal, _, _ := readGitDir(dir)
	return seal
}

// readGitDir returns the digest of a tree's .git folder, together with its index and the time that the index was
// written. An agent may have changed the folder, so it follows no symlink, and gives up at all but regular files.
func readGitDir(dir string) (seal string, index []byte, written time.Time) {
	sum := sha256.New()
	var entries int
	var size int64
	err := filepath.Walk(filepath.Join(dir, ".git"), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return errTouched
		}
		entries++
		if entries > maxEntries {
			return errTouched
		}
		var content []byte
		if !info.IsDir() {
			size += info.Size()
			if !info.Mode().IsRegular() || size > maxBytes {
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

// Untouched reports whether a tree is certainly as it was when it was sealed: it has the same .git folder, every file of its
// index unchanged, and no other file. It runs no program.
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
		info, err := file.Info()
		if err != nil {
			return errTouched
		}
		if !tracked || !e.matches(path, info, format, written) {
			return errTouched
		}
		delete(unseen, string(e.path))
		return nil
	})
	return err == nil && len(unseen) == 0
}

// matches reports whether a file is unchanged, by git's own rule: its status must be the same, and if it is not older than
// the index, its content must be too.
func (e entry) matches(path string, info fs.FileInfo, format string, written time.Time) bool {
	// The device number (bytes 16 to 20) is not compared, since a btrfs snapshot has its own.
	// Nor is the owner, which SetOwner may have changed.
	stat := e.statOf(info)
	if !bytes.Equal(stat[:16], e.stat[:16]) || !bytes.Equal(stat[20:ownerAt], e.stat[20:ownerAt]) || !bytes.Equal(stat[sizeAt:], e.stat[sizeAt:]) {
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
	sum := NewBlobHash(format, int64(len(content)))
	sum.Write(content)
	return err == nil && bytes.Equal(sum.Sum(nil), e.id)
}
