// Package downloads is the host's cache of package files. Only the server writes to it, and only what it fetched itself.
//
// A cached file holds a SHA-256 checksum of the rest of the file, a line of JSON with the response's headers, and the body.
// The checksum is verified on every read, so no write needs an fsync: a file that a power cut has damaged is fetched again.
package downloads

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// partialPrefix starts the name of a file that is still being written.
	partialPrefix = "partial-"
	// blockSize is added to the size of each file, to allow for the disk space that rounding up to a block wastes.
	blockSize = 4096
)

// Header holds the response headers that are stored with a body.
type Header struct {
	ContentType  string `json:"contentType,omitempty"`
	CacheControl string `json:"cacheControl,omitempty"`
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"lastModified,omitempty"`
}

// Store caches files by URL, and evicts the least recently used to stay within its size limit. It is safe for concurrent use.
type Store struct {
	dir   string
	limit int64

	mu sync.Mutex
	// stored is the size of the complete files. It is valid only once counted is set.
	stored  int64
	counted bool
	// writing is the space reserved for downloads in progress.
	writing int64
}

// NewStore returns the store in dir, which holds at most limit bytes. It touches the disk only when it is used.
func NewStore(dir string, limit int64) *Store { return &Store{dir: dir, limit: limit} }

func (s *Store) path(url string) string {
	sum := sha256.Sum256([]byte(url))
	return filepath.Join(s.dir, hex.EncodeToString(sum[:]))
}

// File is a stored file that passed its checksum. Reading it gives the body.
type File struct {
	Header Header
	Size   int64
	io.Reader
	io.Closer
}

// Open returns the cached file for a URL, or nil if it is missing or damaged.
func (s *Store) Open(url string) *File {
	path := s.path(url)
	raw, err := os.Open(path)
	if err != nil {
		return nil
	}
	file, err := verify(raw)
	if err != nil {
		_ = raw.Close()
		return nil // The next download replaces it.
	}
	// The modification time records the last use. If it cannot be set, the file is merely evicted early.
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return file
}

// verify checks a cached file's checksum, and reads its header.
func verify(raw *os.File) (*File, error) {
	want := make([]byte, sha256.Size)
	if _, err := io.ReadFull(raw, want); err != nil {
		return nil, err
	}
	sum := sha256.New()
	size, err := io.Copy(sum, raw)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(sum.Sum(nil), want) {
		return nil, errors.New("the checksum differs")
	}
	content := bufio.NewReader(io.NewSectionReader(raw, sha256.Size, size))
	line, err := content.ReadBytes('\n')
	if err != nil {
		return nil, err
	}
	file := &File{Size: size - int64(len(line)), Reader: content, Closer: raw}
	return file, json.Unmarshal(line, &file.Header)
}

// Expire deletes the files that were last used before a time.
func (s *Store) Expire(before time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.evict(s.limit, before)
}

// reserve claims space for more bytes of a download in progress, and evicts files if that is needed.
func (s *Store) reserve(size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writing+size > s.limit/2 {
		return errors.New("the downloads under way would take over half of the store")
	}
	if !s.counted || s.stored+s.writing+size > s.limit {
		// An extra tenth of the limit is freed, so that the next writes need not list the folder again.
		if err := s.evict(s.limit-s.limit/10-s.writing-size, time.Time{}); err != nil {
			return err
		}
	}
	s.writing += size
	return nil
}

// evict deletes the least recently used files until the rest fit in room and none was last used
// before the given time. It also recounts s.stored. The caller must hold s.mu.
func (s *Store) evict(room int64, before time.Time) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("list the stored downloads: %w", err)
	}
	var files []fs.FileInfo
	s.stored = 0
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), partialPrefix) {
			if s.writing == 0 {
				// No download is in progress, so an earlier server left this file. On failure, the next eviction tries again.
				_ = os.Remove(filepath.Join(s.dir, entry.Name()))
			}
			continue
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
			s.stored += info.Size() + blockSize
		}
	}
	s.counted = true
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		if s.stored <= room && !file.ModTime().Before(before) {
			break
		}
		if err := os.Remove(filepath.Join(s.dir, file.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("delete a stored download: %w", err)
		}
		s.stored -= file.Size() + blockSize
	}
	return nil
}
