// Package index works on a git index that our own git wrote, to spare git from reading every file.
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

	"github.com/dispatch/dispatch/internal/platform/disk"
)

// An entry starts with ten 32-bit numbers from lstat, of which the seventh is git's own mode.
const (
	statSize = 40
	modeAt   = 24
	gitlink  = 0o160000
)

// entry is a view of the index's bytes.
type entry struct{ stat, id, path []byte }

func (e entry) mode() uint32 { return binary.BigEndian.Uint32(e.stat[modeAt:]) }

// statOf is what git would record for the entry's file.
func (e entry) statOf(info fs.FileInfo) []byte {
	s, stat := disk.StatusOf(info), make([]byte, 0, statSize)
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
	malformed, idSize := errors.New("not a git index of version 2"), newHash(format).Size()
	if len(data) < 12+idSize || string(data[:8]) != "DIRC\x00\x00\x00\x02" {
		return nil, malformed
	}
	var entries []entry
	rest, pathAt := data[12:len(data)-idSize], statSize+idSize+2
	for range binary.BigEndian.Uint32(data[8:]) {
		length := bytes.IndexByte(rest[min(pathAt, len(rest)):], 0)
		size := (pathAt + length + 8) &^ 7
		if length < 0 || size > len(rest) {
			return nil, malformed
		}
		entries = append(entries, entry{rest[:statSize], rest[statSize:][:idSize], rest[pathAt:][:length]})
		rest = rest[size:]
	}
	return entries, nil
}

// Adopt changes an index so that it vouches for the files in dir, which must be untouched clones of
// those that it was written for. Format is the repo's hash function.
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
	sum := newHash(format)
	end := len(data) - sum.Size()
	sum.Write(data[:end])
	copy(data[end:], sum.Sum(nil))
	return nil
}
