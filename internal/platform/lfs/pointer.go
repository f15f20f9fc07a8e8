// Package lfs moves Git LFS objects between checkouts, trees, saved work and LFS servers.
// Every copy is checked against the object's id, so no source has to be trusted.
package lfs

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// MaxPointerBytes is the most that a pointer file may hold.
const MaxPointerBytes = 1023

// Pointer names an LFS object. It is what a commit holds in place of the file.
type Pointer struct {
	// OID is the SHA-256 of the content, in hex.
	OID  string `json:"oid"`
	Size int64  `json:"size"`
}

var pointerText = regexp.MustCompile(`^version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*$`)

// Parse reads a pointer file.
func Parse(text string) (Pointer, bool) {
	match := pointerText.FindStringSubmatch(text)
	if match == nil {
		return Pointer{}, false
	}
	size, err := strconv.ParseInt(match[2], 10, 64)
	return Pointer{match[1], size}, err == nil
}

// String is the text of the pointer file.
func (p Pointer) String() string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", p.OID, p.Size)
}

// Valid reports whether a pointer from outside is well formed.
func (p Pointer) Valid() bool {
	parsed, ok := Parse(p.String())
	return ok && parsed == p
}

// File is a pointer at a path in a repo.
type File struct {
	Pointer
	Path string
}

// Installed reports whether this host has the git-lfs program.
func Installed() bool {
	_, err := exec.LookPath("git-lfs")
	return err == nil
}

// Added lists the pointers in the commits that are reachable from tips and not from known.
func Added(ctx context.Context, repo git.Git, tips, known []string) ([]File, error) {
	return scan(ctx, repo, git.Revisions(tips, known))
}

// In lists the pointers in one commit's files.
func In(ctx context.Context, repo git.Git, commit string) ([]File, error) {
	return scan(ctx, repo, commit+"^{tree}\n")
}

func scan(ctx context.Context, repo git.Git, revs string) ([]File, error) {
	var objects, checked, small, contents strings.Builder
	if err := repo.Stream(ctx, strings.NewReader(revs), &objects, "rev-list", "--objects", "--stdin"); err != nil {
		return nil, err
	}
	err := repo.Stream(ctx, strings.NewReader(objects.String()), &checked, "cat-file", "--buffer", "--batch-check=%(objecttype) %(objectsize) %(objectname) %(rest)")
	if err != nil {
		return nil, err
	}
	// Only blobs of about a pointer's length are read. That length varies with the line ends, and with the digits of the
	// size.
	shortest := len(Pointer{OID: strings.Repeat("0", 64)}.String())
	var paths []string
	var sizes []int
	for line := range strings.Lines(checked.String()) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		if len(fields) < 4 || fields[0] != "blob" {
			continue
		}
		if size, _ := strconv.Atoi(fields[1]); size >= shortest-1 && size <= shortest+20 {
			small.WriteString(fields[2] + "\n")
			paths = append(paths, fields[3])
			sizes = append(sizes, size)
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	if err := repo.Stream(ctx, strings.NewReader(small.String()), &contents, "cat-file", "--buffer", "--batch=%(objectname)"); err != nil {
		return nil, err
	}
	var files []File
	rest := contents.String()
	for i, size := range sizes {
		_, rest, _ = strings.Cut(rest, "\n")
		if len(rest) <= size {
			return nil, fmt.Errorf("git cat-file ended before %q", paths[i])
		}
		if pointer, ok := Parse(rest[:size]); ok {
			files = append(files, File{pointer, paths[i]})
		}
		rest = rest[size+1:]
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return files, nil
}

// Names lists the first few paths of files, for a message.
func Names(files []File) string {
	const maxNames = 10
	var names []string
	for _, file := range files[:min(len(files), maxNames)] {
		names = append(names, strconv.Quote(file.Path))
	}
	if more := len(files) - maxNames; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
