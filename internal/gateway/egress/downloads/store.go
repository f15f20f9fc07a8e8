// Package downloads is the host's store of package files. Only the server writes to it, and only what it fetched itself.
//
// A file in the store holds a SHA-256 checksum of the rest, a line of JSON with the response's headers, and the body.
// The checksum is verified on each read, so nothing needs a sync: what a power cut tore is fetched again.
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
	// blockSize is the least that a file takes on disk.
	blockSize = 4096
)

// Header is what is kept of a response, beside its body.
type Header struct {
	ContentType  string `json:"contentType,omitempty"`
	CacheControl string `json:"cacheControl,omitempty"`
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"lastModified,omitempty"`
}

// Store keeps files by URL, and drops those that were used longest ago to stay within its limit. It is safe for concurrent use.
type Store struct {
	dir   string
	limit int64

	mu sync.Mutex
	// stored counts the bytes of whole files, once counted is true. writing counts those of partial ones.
	stored, writing int64
	counted         bool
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

// Open returns the file for a URL, or nil if the store has no whole one.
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
	_ = os.Chtimes(path, time.Time{}, time.Now()) // At worst the file is dropped early.
	return file
}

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

// reserve makes room for more bytes of a partial file.
func (s *Store) reserve(size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writing+size > s.limit/2 {
		return errors.New("the downloads under way would take over half of the store")
	}
	if !s.counted || s.stored+s.writing+size > s.limit {
		// A tenth more is freed, so that the folder is not listed for every write.
		if err := s.evict(s.limit-s.limit/10-s.writing-size, time.Time{}); err != nil {
			return err
		}
	}
	s.writing += size
	return nil
}

// evict deletes files, oldest first, until the rest fit in room and none was last used before a time. It needs the lock.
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
				_ = os.Remove(filepath.Join(s.dir, entry.Name())) // An earlier server left it. The next eviction tries again.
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
