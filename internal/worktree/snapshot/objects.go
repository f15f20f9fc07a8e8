package snapshot

import (
	"bufio"
	"compress/zlib"
	"context"
	"crypto/sha1" //nolint:gosec // git names its objects with it
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// errBadObject means that an object of the agent's repo is missing, or that its content does not match its id.
var errBadObject = errors.New("an object is missing or corrupt")

func newHash(format string) hash.Hash {
	if format == "sha256" {
		return sha256.New()
	}
	return sha1.New() //nolint:gosec // git names its objects with it
}

// objectReader reads objects one by one through a single `git cat-file --batch`, which it starts on first use.
type objectReader struct {
	repo     git.Git
	requests io.Writer
	replies  *bufio.Reader
	// stop ends the process, and returns how it ended. It is nil while none runs.
	stop func() error
}

func (o *objectReader) start(ctx context.Context) error {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	replies, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- o.repo.Stream(ctx, stdin, stdout, "cat-file", "--batch")
		_ = stdout.Close()
	}()
	o.requests = requests
	o.replies = bufio.NewReaderSize(replies, chunkSize)
	o.stop = func() error {
		o.stop = nil
		closed := requests.Close()
		// Git exits only once its last reply has been read.
		_, _ = io.Copy(io.Discard, replies)
		return errors.Join(<-ended, closed, stdin.Close())
	}
	return nil
}

func (o *objectReader) close() {
	if o.stop != nil {
		// Each reply has been checked against its id, so it does not matter how git ends.
		_ = o.stop()
	}
}

// read calls use with an object's content, and then checks that content against the id. use must read all of it, or fail.
func (o *objectReader) read(ctx context.Context, id string, use func(kind string, size int64, content io.Reader) error) error {
	if o.stop == nil {
		if err := o.start(ctx); err != nil {
			return err
		}
	}
	if _, err := io.WriteString(o.requests, id+"\n"); err != nil {
		return err
	}
	header, err := o.replies.ReadString('\n')
	if err != nil {
		return o.died()
	}
	var kind string
	var size int64
	if _, err := fmt.Sscanf(header, id+" %s %d", &kind, &size); err != nil {
		return errBadObject
	}
	sum := newHash(git.Format(id))
	fmt.Fprintf(sum, "%s %d\x00", kind, size)
	if err := use(kind, size, io.TeeReader(io.LimitReader(o.replies, size), sum)); err != nil {
		o.close()
		return err
	}
	if _, err := o.replies.ReadByte(); err != nil {
		return o.died()
	}
	if hex.EncodeToString(sum.Sum(nil)) != id {
		o.close()
		return errBadObject
	}
	return nil
}

// died returns the error for a git that ended in the middle of a reply: the host's failure if it was one, else errBadObject.
func (o *objectReader) died() error {
	if err := o.stop(); err != nil && !isDamage(err) {
		return err
	}
	return errBadObject
}

// writeObject adds a loose object to the repo at gitDir, without running git. fill must write exactly size bytes.
func writeObject(gitDir, format, kind string, size int64, fill func(io.Writer) error) (id string, err error) {
	file, err := os.CreateTemp(gitDir, "object-")
	if err != nil {
		return "", err
	}
	sum := newHash(format)
	compressed := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressed)
	compressed.Reset(file)
	w := io.MultiWriter(sum, compressed)
	_, err = fmt.Fprintf(w, "%s %d\x00", kind, size)
	if err := errors.Join(err, fill(w), compressed.Close(), file.Close()); err != nil {
		return "", fmt.Errorf("write a %s: %w", kind, err)
	}
	id = hex.EncodeToString(sum.Sum(nil))
	dir := filepath.Join(gitDir, "objects", id[:2])
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return id, os.Rename(file.Name(), filepath.Join(dir, id[2:]))
}

// load returns a whole tree, commit or tag.
func (o *objectReader) load(ctx context.Context, id string) (kind string, data []byte, err error) {
	err = o.read(ctx, id, func(found string, size int64, content io.Reader) (err error) {
		if size > maxParsed {
			return errBadObject
		}
		kind = found
		data, err = io.ReadAll(content)
		return err
	})
	return kind, data, err
}

func writeBytes(gitDir, format, kind string, data []byte) (string, error) {
	return writeObject(gitDir, format, kind, int64(len(data)), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// compressors spares each object the megabyte that a new one allocates.
var compressors = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}
