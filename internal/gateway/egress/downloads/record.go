package downloads

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"log/slog"
	"os"
)

// Record returns a reader for body that stores it under a URL once it has been read to its end.
// A failure to store it, such as a full disk, does not disturb the reader.
func (s *Store) Record(url string, header Header, body io.ReadCloser) io.ReadCloser {
	r := &recorder{store: s, url: url, body: body, sum: sha256.New()}
	if err := r.begin(header); err != nil {
		r.giveUp(err)
	}
	return r
}

type recorder struct {
	store *Store
	url   string
	body  io.ReadCloser
	// partial is nil once the recording has ended, either way.
	partial  *os.File
	sum      hash.Hash
	reserved int64
}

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

func (r *recorder) commit() error {
	_, err := r.partial.WriteAt(r.sum.Sum(nil), 0)
	if err := errors.Join(err, r.partial.Close()); err != nil {
		return err
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if err := os.Rename(r.partial.Name(), r.store.path(r.url)); err != nil {
		return err
	}
	r.store.writing -= r.reserved
	r.store.stored += r.reserved
	r.partial, r.reserved = nil, 0
	return nil
}

func (r *recorder) giveUp(why error) {
	slog.Warn("a package file was passed on but not stored", "url", r.url, "error", why)
	r.discard()
}

func (r *recorder) discard() {
	if r.partial != nil {
		// What cannot be removed now goes at a later eviction.
		_ = r.partial.Close()
		_ = os.Remove(r.partial.Name())
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.store.writing -= r.reserved
	r.partial, r.reserved = nil, 0
}

func (r *recorder) Close() error {
	r.discard()
	return r.body.Close()
}
