package filter

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
)

// maxHistory is how many commits back a file's earlier, already filtered content is still recognised.
const maxHistory = 1000

// Mentioned reports whether a commit's attribute files, or the user's own, name any filter.
func Mentioned(ctx context.Context, repo git.Git, commit string, settings gitconfig.Settings) (bool, error) {
	if strings.Contains(settings.Attributes+settings.GlobalAttributes, "filter=") {
		return true, nil
	}
	if commit == "" {
		return false, nil
	}
	mentions.Lock()
	found, cached := mentions.byCommit[commit]
	mentions.Unlock()
	if cached {
		return found, nil
	}
	_, found, err := repo.Ask(ctx, "grep", "--quiet", "--fixed-strings", "filter=", commit, "--", ":(glob)**/.gitattributes")
	if err != nil {
		return false, fmt.Errorf("look for git filters: %w", err)
	}
	mentions.Lock()
	defer mentions.Unlock()
	if len(mentions.byCommit) >= maxMentions {
		clear(mentions.byCommit)
	}
	mentions.byCommit[commit] = found
	return found, nil
}

const maxMentions = 4096

// mentions caches the results of Mentioned, so that it does not run git for every tree of the same commit.
var mentions = struct {
	sync.Mutex
	byCommit map[string]bool
}{byCommit: map[string]bool{}}

// index fills the index file of the given name from a git tree, and returns a git that uses that index.
func (r *Rewriter) index(ctx context.Context, name, tree string) (git.Git, error) {
	repo := r.repo.With("GIT_INDEX_FILE=" + filepath.Join(r.gitDir, name))
	return repo, repo.Run(ctx, "read-tree", tree)
}

// filtersOf returns the filter attribute of each file that has one, by path, according to the .gitattributes files in an
// index.
func (r *Rewriter) filtersOf(ctx context.Context, index git.Git, files []file) (map[string]string, error) {
	var paths, out strings.Builder
	for _, f := range files {
		paths.WriteString(f.path + "\x00")
	}
	global := "core.attributesFile=" + filepath.Join(r.gitDir, gitconfig.GlobalAttributesFile)
	if err := index.Stream(ctx, strings.NewReader(paths.String()), &out, "-c", global, "check-attr", "--cached", "-z", "--stdin", "filter"); err != nil {
		return nil, err
	}
	filters := map[string]string{}
	fields := strings.Split(out.String(), "\x00")
	for i := 0; i+2 < len(fields); i += 3 {
		if value := fields[i+2]; value != "unspecified" && value != "unset" && value != "set" {
			filters[fields[i]] = value
		}
	}
	return filters, nil
}

// file is a regular file in a commit. The old mode and blob are those in the commit that it was compared with.
type file struct {
	path, mode, blob string
	oldMode, oldBlob string
}

// changedFiles runs a command that prints git's raw diff format, and returns the regular files that it adds or changes.
func (r *Rewriter) changedFiles(ctx context.Context, command string, revs ...string) ([]file, error) {
	args := append([]string{command, "-r", "-z", "--raw", "--no-abbrev", "--no-renames"}, revs...)
	records, err := r.repo.Records(ctx, append(args, "--")...)
	if err != nil {
		return nil, err
	}
	var files []file
	for i := 0; i+1 < len(records); i += 2 {
		fields := strings.Fields(strings.TrimLeft(records[i], "\n:"))
		if len(fields) != 5 {
			return nil, fmt.Errorf("git %s printed the unexpected line %q", command, records[i])
		}
		if strings.HasPrefix(fields[1], "100") {
			files = append(files, file{path: records[i+1], oldMode: fields[0], mode: fields[1], oldBlob: fields[2], blob: fields[3]})
		}
	}
	return files, nil
}

// alreadyClean reports whether a blob has been through a filter before: that is, whether the commits that need no rewriting
// have it at a path with the same filter. This keeps ciphertext that was only moved, copied, merged or reverted from being
// encrypted twice.
func (r *Rewriter) alreadyClean(ctx context.Context, driver, blob string) (bool, error) {
	if r.existing == nil {
		if err := r.loadExisting(ctx); err != nil {
			return false, err
		}
	}
	return r.existing[filtered{driver, blob}], nil
}

// filtered is a blob at a path that has a filter.
type filtered struct{ driver, blob string }

// loadExisting records the filtered blobs of each boundary commit, and of its recent history.
func (r *Rewriter) loadExisting(ctx context.Context) error {
	r.existing = map[filtered]bool{}
	for _, commit := range r.boundary {
		files, err := r.changedFiles(ctx, "diff-tree", r.emptyTree, commit)
		if err != nil {
			return err
		}
		earlier, err := r.changedFiles(ctx, "log", "--format=", "--root", "--max-count="+strconv.Itoa(maxHistory), commit)
		if err != nil {
			return err
		}
		files = append(files, earlier...)
		index, err := r.index(ctx, "existing-index", commit)
		if err != nil {
			return err
		}
		filters, err := r.filtersOf(ctx, index, files)
		if err != nil {
			return err
		}
		for _, f := range files {
			if driver := filters[f.path]; driver != "" {
				r.existing[filtered{driver, f.blob}] = true
			}
		}
	}
	return nil
}
