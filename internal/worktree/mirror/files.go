package mirror

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// maxCachedSetups is how many commits' set-ups are kept in memory.
const maxCachedSetups = 32

// Overrides maps paths to the contents that replace a commit's. A path that maps to nil counts as deleted.
type Overrides map[string][]byte

// Setup returns what a commit provides for agents. For an empty id it reads only the overrides. The caller must not change the result.
func (s *Set) Setup(ctx context.Context, id ID, commit string, overrides Overrides) (agentsetup.Setup, error) {
	key := id.Key + " " + commit
	cacheable := len(overrides) == 0
	if cacheable {
		// Runs that start together wait for the first to read it.
		release, err := s.locks.Take(ctx, "setup "+key)
		if err != nil {
			return agentsetup.Setup{}, err
		}
		defer release()
		if setup, found := s.setups.Get(key); found {
			return setup, nil
		}
	}

	files, err := s.openFiles(ctx, id, commit, overrides)
	if err != nil {
		return agentsetup.Setup{}, err
	}
	defer files.close()
	setup, err := agentsetup.Read(files)
	if err == nil && cacheable {
		s.setups.Add(key, setup)
	}
	return setup, err
}

// commitFiles implements agentsetup.Files. One git process, started at the first read, serves all the files.
type commitFiles struct {
	commit    string
	paths     []string
	overrides Overrides

	start   func()
	queries *io.PipeWriter
	answers *bufio.Reader
	close   func()
}

func (s *Set) openFiles(ctx context.Context, id ID, commit string, overrides Overrides) (*commitFiles, error) {
	var paths []string
	if commit != "" {
		var err error
		if paths, err = s.Git(id).Records(ctx, "ls-tree", "-r", "-z", "--name-only", commit); err != nil {
			return nil, fmt.Errorf("list the commit's files: %w", err)
		}
	}
	paths = slices.DeleteFunc(append(paths, slices.Collect(maps.Keys(overrides))...), func(name string) bool {
		content, overridden := overrides[name]
		return !agentsetup.Wanted(name) || (overridden && content == nil)
	})
	slices.Sort(paths)

	queries, queriesWrite := io.Pipe()
	answers, answersWrite := io.Pipe()
	files := &commitFiles{commit: commit, paths: slices.Compact(paths), overrides: overrides, queries: queriesWrite, answers: bufio.NewReader(answers)}
	files.start = sync.OnceFunc(func() {
		go func() {
			err := s.Git(id).Stream(ctx, queries, answersWrite, "cat-file", "--batch", "--follow-symlinks")
			answersWrite.CloseWithError(err)
			queries.CloseWithError(err)
		}()
	})
	files.close = func() {
		_ = queriesWrite.Close()
		_ = answers.Close()
	}
	return files, nil
}

func (f *commitFiles) Paths() []string { return f.paths }

func (f *commitFiles) Read(name string) ([]byte, error) {
	content, overridden := f.overrides[name]
	if overridden && content != nil {
		return content, nil
	}
	if overridden || f.commit == "" || !fs.ValidPath(name) || strings.ContainsAny(name, "\r\n\x00") {
		return nil, fs.ErrNotExist
	}

	f.start()
	if _, err := fmt.Fprintf(f.queries, "%s:%s\n", f.commit, name); err != nil {
		return nil, err
	}
	header, err := f.answers.ReadString('\n')
	if err != nil {
		return nil, err
	}

	// The header is "NAME missing", or else ends in the size of what follows it: an object, or a note on a broken link.
	fields := strings.Fields(header)
	size, err := strconv.ParseInt(fields[len(fields)-1], 10, 64)
	if err != nil {
		return nil, fs.ErrNotExist
	}
	content = make([]byte, min(size, agentsetup.MaxFileBytes+1))
	if _, err := io.ReadFull(f.answers, content); err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, f.answers, size-int64(len(content))+int64(len("\n"))); err != nil {
		return nil, err
	}
	if len(fields) != 3 || fields[1] != "blob" {
		return nil, fs.ErrNotExist
	}
	return content, nil
}

// Export writes a commit's files, and no .git, into the empty folder dir. index is a path for a temporary file.
func (s *Set) Export(ctx context.Context, id ID, commit, dir, index string) error {
	repo := git.Isolated(dir).With("GIT_DIR="+s.gitDir(id), "GIT_WORK_TREE="+dir, "GIT_INDEX_FILE="+index)
	return repo.Run(ctx, "read-tree", "-u", "--reset", commit)
}
