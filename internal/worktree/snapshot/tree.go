package snapshot

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
)

// treeEntry is one name in a tree object.
type treeEntry struct {
	mode, name, id string
}

// isDir reports whether the entry is a folder. It accepts the leading zero in the mode that some old programs wrote.
func (e treeEntry) isDir() bool { return strings.TrimLeft(e.mode, "0") == "40000" }

// compareEntries orders entries as git does, which compares a folder's name as if it ended in a slash.
func compareEntries(a, b treeEntry) int {
	key := func(e treeEntry) string {
		if e.isDir() {
			return e.name + "/"
		}
		return e.name
	}
	return strings.Compare(key(a), key(b))
}

// parseTree splits a tree object, in which each id takes idSize bytes.
func parseTree(data []byte, idSize int) ([]treeEntry, error) {
	var entries []treeEntry
	for len(data) > 0 {
		label, rest, _ := bytes.Cut(data, []byte{0})
		mode, name, ok := strings.Cut(string(label), " ")
		if !ok || len(rest) < idSize {
			return nil, errBadObject
		}
		entries = append(entries, treeEntry{mode, name, hex.EncodeToString(rest[:idSize])})
		data = rest[idSize:]
	}
	return entries, nil
}

func encodeTree(entries []treeEntry) []byte {
	var data []byte
	for _, e := range slices.SortedFunc(slices.Values(entries), compareEntries) {
		data = append(data, e.mode+" "+e.name+"\x00"...)
		// The id came from parseTree or from a hash, so it is valid hex.
		data, _ = hex.AppendDecode(data, []byte(e.id))
	}
	return data
}

// isUnsafe reports whether a checkout of the entry could write outside its folder, or into .git, on any system.
func (e treeEntry) isUnsafe() bool {
	if e.name == "" || e.name == "." || e.name == ".." || strings.Contains(e.name, "/") || strings.Trim(e.id, "0") == "" {
		return true
	}
	for part := range strings.SplitSeq(e.name, `\`) {
		name := canonicalName(part)
		symlinkedModules := name == ".gitmodules" && e.mode == "120000"
		if name == ".git" || name == "git~1" || symlinkedModules {
			return true
		}
	}
	return false
}

// canonicalName returns a name as macOS or Windows would compare it: in lower case, and without invisible characters, an
// NTFS stream's suffix, or final dots and spaces.
func canonicalName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
			return -1
		}
		return r
	}, name)
	name, _, _ = strings.Cut(name, ":")
	return strings.ToLower(strings.TrimRight(name, ". "))
}
