package downloads

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"os"
)

// Record wraps body in a reader that caches it under a URL once it has been read to the end.
// A failure to cache it, such as a full disk, is logged and does not affect the reading.
func (s *Store) Record(url string, header Header, body io.ReadCloser) io.ReadCloser {
	r := &recorder{store: s, url: url, body: body, sum: sha256.New()}
	if err := r.begin(header); err != nil {
		r.giveUp(err)
	}
	return r
}

// recorder copies a body to a temporary file while it is read, and renames that file into the store at the end.
type recorder struct {
	store *Store
	url   string
	body  io.ReadCloser
	// partial is the temporary file. It is nil once the recording has been committed or discarded.
	partial *os.File
	sum     hash.Hash
	// reserved is this download's share of store.writing.
	reserved int64
}

// begin creates the temporary file, leaves room for the checksum, and writes the header.
func (r *recorder) begin(header Header) error {
	line, err := json.Marshal(header)
	if err != nil {
		return err
	}
	if err := r.reserve(blockSize + sha256.Size); err != nil {
		return err
	}
	if err := os.MkdirAll(r.store.dir, 0o700); err != nil {
		return err
	}
	if r.partial, err = os.CreateTemp(r.store.dir, partialPrefix); err != nil {
		return err
	}
	if _, err := r.partial.Seek(sha256.Size, io.SeekStart); err != nil {
		return err
	}
	return r.write(append(line, '\n'))
}

func (r *recorder) reserve(size int) error {
	if err := r.store.reserve(int64(size)); err != nil {
		return err
	}
	r.reserved += int64(size)
	return nil
}

func (r *recorder) write(data []byte) error {
	if err := r.reserve(len(data)); err != nil {
		return err
	}
	_, err := io.MultiWriter(r.partial, r.sum).Write(data)
	return err
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if r.partial == nil {
		return n, err
	}
	failure := r.write(p[:n])
	if failure == nil && err == io.EOF {
		failure = r.commit()
	}
	if failure != nil {
		r.giveUp(failure)
	}
	return n, err
}

// commit writes the checksum, and moves the complete file into the store.
func (r *recorder) commit() error {
	if _, err := r.partial.WriteAt(r.sum.Sum(nil), 0); err != nil {
		return fmt.Errorf("write the checksum: %w", err)
	}
	if err := r.partial.Close(); err != nil {
		return fmt.Errorf("finish the file: %w", err)
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if err := os.Rename(r.partial.Name(), r.store.path(r.url)); err != nil {
		return err
	}
	r.store.writing -= r.reserved
	r.store.stored += r.reserved
	r.partial = nil
	r.reserved = 0
	return nil
}

func (r *recorder) giveUp(why error) {
	slog.Warn("a package file was passed on but not stored", "url", r.url, "error", why)
	r.discard()
}

// discard removes the temporary file, if it is still there, and releases its reservation.
func (r *recorder) discard() {
	if r.partial != nil {
		// If the file cannot be removed now, a later eviction removes it.
		_ = r.partial.Close()
		_ = os.Remove(r.partial.Name())
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.store.writing -= r.reserved
	r.partial = nil
	r.reserved = 0
}

func (r *recorder) Close() error {
	r.discard()
	return r.body.Close()
}
