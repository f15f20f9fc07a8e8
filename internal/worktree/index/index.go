// Package index reads and patches a git index of version 2, as Dispatch's own git writes it. That spares running git, and
// spares git from rereading every file of a new tree.
package index

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/platform/disk"
)

// An index entry starts with ten 32-bit numbers from lstat. The seventh of them is the file's mode, as git records it.
const (
	statSize = 40
	modeAt   = 24
	ownerAt  = 28
	sizeAt   = 36
	gitlink  = 0o160000
)

// entry is one entry of an index. Its slices point into the index's bytes, so writing to them changes the index.
type entry struct{ stat, id, path []byte }

func (e entry) mode() uint32 { return binary.BigEndian.Uint32(e.stat[modeAt:]) }

// statOf returns the ten numbers that git would record for the entry's file, given its status.
func (e entry) statOf(info fs.FileInfo) []byte {
	s := disk.StatusOf(info)
	stat := make([]byte, 0, statSize)
	for _, n := range [...]uint32{
		uint32(s.Changed.Unix()), uint32(s.Changed.Nanosecond()), uint32(info.ModTime().Unix()), uint32(info.ModTime().Nanosecond()),
		uint32(s.Device), uint32(s.Inode), e.mode(), s.User, s.Group, uint32(info.Size()),
	} {
		stat = binary.BigEndian.AppendUint32(stat, n)
	}
	return stat
}

func newHash(format string) hash.Hash {
	if format == "sha256" {
		return sha256.New()
	}
	return sha1.New()
}

func parse(data []byte, format string) ([]entry, error) {
	malformed := errors.New("not a git index of version 2")
	idSize := newHash(format).Size()
	// The header is the signature, the version and the number of entries, of four bytes each. A checksum ends the file.
	if len(data) < 12+idSize || string(data[:8]) != "DIRC\x00\x00\x00\x02" {
		return nil, malformed
	}
	var entries []entry
	rest := data[12 : len(data)-idSize]
	pathAt := statSize + idSize + 2 // Two bytes of flags follow the id.
	for range binary.BigEndian.Uint32(data[8:]) {
		length := bytes.IndexByte(rest[min(pathAt, len(rest)):], 0)
		size := (pathAt + length + 8) &^ 7 // An entry is padded with one to eight NULs, to a multiple of eight bytes.
		if length < 0 || size > len(rest) {
			return nil, malformed
		}
		entries = append(entries, entry{rest[:statSize], rest[statSize:][:idSize], rest[pathAt:][:length]})
		rest = rest[size:]
	}
	return entries, nil
}

// Adopt patches an index in place so that git accepts the files in dir as unchanged, without reading them. They must be
// untouched clones of the files that the index was written for. format is the repo's hash function.
func Adopt(data []byte, format, dir string) error {
	entries, err := parse(data, format)
	if err != nil {
		return err
	}
	for _, e := range entries {
		info, err := os.Lstat(filepath.Join(dir, string(e.path)))
		if err != nil {
			return err
		}
		if e.mode() != gitlink {
			copy(e.stat, e.statOf(info))
		}
	}
	updateChecksum(data, format)
	return nil
}

// SetOwner patches the index of a new tree so that git accepts its files as unchanged where they appear to belong to another
// user and group, both with the given id.
func SetOwner(dir, format string, id uint32) error {
	file := filepath.Join(dir, ".git", "index")
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The repo has no commit yet.
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	entries, err := parse(data, format)
	if err != nil {
		return err
	}
	for _, e := range entries {
		binary.BigEndian.PutUint32(e.stat[ownerAt:], id)
		binary.BigEndian.PutUint32(e.stat[ownerAt+4:], id)
	}
	updateChecksum(data, format)
	// Git tells by the index's time which files it must read again, so that stays as it was.
	return errors.Join(os.WriteFile(file, data, 0o666), os.Chtimes(file, time.Time{}, info.ModTime()))
}

// checksum returns the bytes with which an index must end.
func checksum(data []byte, format string) []byte {
	sum := newHash(format)
	sum.Write(data[:len(data)-sum.Size()])
	return sum.Sum(nil)
}

func updateChecksum(data []byte, format string) {
	sum := checksum(data, format)
	copy(data[len(data)-len(sum):], sum)
}
