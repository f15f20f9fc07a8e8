package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
)

// File is one entry of an index.
type File struct {
	// Path has slashes between its parts.
	Path string
	// ID is the id of its content, in binary.
	ID []byte
	// Regular is false for a symlink or a submodule.
	Regular    bool
	Executable bool
}

// Files lists the entries of an index, sorted by path.
func Files(data []byte, format string) ([]File, error) {
	const typeBits, regular = 0o170000, 0o100000
	entries, err := parse(data, format)
	if err != nil {
		return nil, err
	}
	files := make([]File, len(entries))
	for i, e := range entries {
		files[i] = File{Path: string(e.path), ID: e.id, Regular: e.mode()&typeBits == regular, Executable: e.mode()&0o100 != 0}
	}
	return files, nil
}

// NewBlobHash returns a hash whose sum is git's id of the size bytes that are written to it.
func NewBlobHash(format string, size int64) hash.Hash {
	sum := newHash(format)
	fmt.Fprintf(sum, "blob %d\x00", size)
	return sum
}

// Written describes a regular file whose content is known.
type Written struct {
	ID   []byte
	Info fs.FileInfo
}

// Vouch patches an index in place so that git accepts the given files, by path, without reading them. An entry that names other
// content than its file has is left alone. The index may be one that an agent wrote: it is refused unless it is whole.
func Vouch(data []byte, format string, files map[string]Written) error {
	entries, err := parse(data, format)
	if err != nil {
		return err
	}
	if sum := checksum(data, format); !bytes.HasSuffix(data, sum) {
		return errors.New("the git index is damaged")
	}
	for _, e := range entries {
		file, found := files[string(e.path)]
		if !found || !bytes.Equal(file.ID, e.id) {
			continue
		}
		// An entry that git has refreshed inside a sandbox names the owner as that appears there. So the owner is kept.
		owner := binary.BigEndian.Uint64(e.stat[ownerAt:])
		neverWritten := binary.BigEndian.Uint64(e.stat) == 0
		copy(e.stat, e.statOf(file.Info))
		if !neverWritten {
			binary.BigEndian.PutUint64(e.stat[ownerAt:], owner)
		}
	}
	updateChecksum(data, format)
	return nil
}
