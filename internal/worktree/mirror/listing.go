package mirror

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/index"
)

// Listing has all the paths of a commit.
type Listing struct {
	// Plain are the regular files that a checkout writes byte for byte as git stores them, sorted by path.
	Plain []index.File
	// Others are the symlinks, the submodules, and the files whose attributes may have git convert them.
	Others []string

	// index is a git index of the commit that vouches for no file.
	index []byte
}

// List returns the paths of a commit that the mirror holds.
func (s *Set) List(ctx context.Context, id ID, commit string) (Listing, error) {
	scratch, err := s.bin.Scratch()
	if err != nil {
		return Listing{}, err
	}
	defer s.bin.Release(scratch)
	return list(ctx, s.Git(id), id.Format, commit, scratch)
}

// list is List for any repo. Git refuses a commit with a path that is not safe to write, such as one inside .git.
func list(ctx context.Context, repo git.Git, format, commit, scratch string) (l Listing, err error) {
	indexFile := filepath.Join(scratch, "index")
	repo = repo.With("GIT_INDEX_FILE=" + indexFile)
	if err := repo.Run(ctx, "-c", "index.version=2", "read-tree", commit); err != nil {
		return l, fmt.Errorf("list the commit's files: %w", err)
	}
	if l.index, err = os.ReadFile(indexFile); err != nil {
		return l, err
	}
	files, err := index.Files(l.index, format)
	if err != nil {
		return l, err
	}
	converted, err := convertedFiles(ctx, repo, files)
	if err != nil {
		return l, fmt.Errorf("read the attributes of the commit's files: %w", err)
	}
	for _, file := range files {
		if file.Regular && !converted[file.Path] {
			l.Plain = append(l.Plain, file)
		} else {
			l.Others = append(l.Others, file.Path)
		}
	}
	return l, nil
}

// convertedFiles returns the paths of the files whose bytes a checkout may change, by the attributes in the repo's index.
func convertedFiles(ctx context.Context, repo git.Git, files []index.File) (map[string]bool, error) {
	// Attributes apply only in the folder of their file, and below it.
	var folders []string
	for _, file := range files {
		if folder, name := path.Split(file.Path); strings.EqualFold(name, ".gitattributes") {
			folders = append(folders, folder)
		}
	}
	var paths strings.Builder
	for _, file := range files {
		if slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(file.Path, folder) }) {
			paths.WriteString(file.Path + "\x00")
		}
	}
	converted := map[string]bool{}
	if paths.Len() == 0 {
		return converted, nil
	}
	var out strings.Builder
	if err := repo.Stream(ctx, strings.NewReader(paths.String()), &out, "check-attr", "--cached", "--all", "-z", "--stdin"); err != nil {
		return nil, err
	}
	// Each answer is a path, an attribute and its value.
	for fields := strings.Split(out.String(), "\x00"); len(fields) >= 3; fields = fields[3:] {
		if converts(fields[1], fields[2]) {
			converted[fields[0]] = true
		}
	}
	return converted, nil
}

// converts reports whether an attribute may make a checked-out file differ from git's object.
func converts(attribute, value string) bool {
	switch attribute {
	case "ident", "filter", "working-tree-encoding":
		return value != "unset"
	case "eol":
		return value == "crlf"
	case "text", "crlf":
		// Text gets the system's own line ends.
		return value != "unset" && runtime.GOOS == "windows"
	}
	return false
}

// Size returns about how much disk the files of a commit take in a tree.
func (s *Set) Size(ctx context.Context, id ID, commit string) (bytes int64, err error) {
	const block = 4096
	entries, err := s.Git(id).Records(ctx, "ls-tree", "-r", "-l", "-z", commit)
	if err != nil {
		return 0, fmt.Errorf("measure the commit's files: %w", err)
	}
	for _, entry := range entries {
		// The size comes last before the tab. That of a submodule is "-", which counts as nothing.
		about, _, _ := strings.Cut(entry, "\t")
		size, _ := strconv.ParseInt(about[strings.LastIndex(about, " ")+1:], 10, 64)
		bytes += (size + block - 1) / block * block
	}
	return bytes, nil
}
