// Package filter rewrites an agent's commits to be as the user's git would have made them, by passing new files
// through the user's clean filters. A tree has none of those filters, since they and their keys stay outside the sandbox.
package filter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
)

const lfsDriver = "lfs"

// Job says how to rewrite one repo's commits.
type Job struct {
	// NewRepo makes a throwaway bare repo that can read the commits.
	NewRepo func(ctx context.Context) (gitDir string, err error)
	// Base is the commit that the work started from, or "".
	Base string
	// Known lists more commits that were made with the filters, such as the upstream's. They and their history are not
	// rewritten.
	Known []string
	// Settings are those that the tree was made with. Drivers are the filters that the user's Checkout has now.
	Settings gitconfig.Settings
	Drivers  map[string]gitconfig.Driver
	Checkout string
	// Cleaned keeps the filters' results from one job to the next, and must not be nil. Because of it, the same commit is
	// always rewritten to the same commit.
	Cleaned map[string]string
	// LFS receives the content of LFS files that were committed whole.
	LFS lfs.Store
}

// Rewriter carries out a Job.
type Rewriter struct {
	Job
	// Changed is the set of paths whose content a filter changed.
	Changed map[string]bool
	// LeftOut gives, by path, the reason why a file could not be filtered. The rewritten commits have the base's version
	// of such a file, or lack it.
	LeftOut map[string]string

	gitDir, filterDir   string
	repo, baseIndex     git.Git
	emptyTree, baseTree string
	// boundary lists the base, and the other commits that are not rewritten but have children that are.
	boundary []string
	// existing, results and pointers cache the answers of alreadyClean, clean and isPointer.
	existing map[filtered]bool
	results  map[string]result
	pointers map[string]bool
}

type result struct {
	blob string
	err  error
}

// New returns a Rewriter for a job.
func New(ctx context.Context, job Job) (*Rewriter, error) {
	gitDir, err := job.NewRepo(ctx)
	if err != nil {
		return nil, err
	}
	r := &Rewriter{
		Job:      job,
		Changed:  map[string]bool{},
		LeftOut:  map[string]string{},
		gitDir:   gitDir,
		repo:     git.Bare(gitDir),
		results:  map[string]result{},
		pointers: map[string]bool{},
	}
	if err := job.Settings.WriteAttributes(gitDir); err != nil {
		return nil, err
	}
	if r.emptyTree, err = r.repo.Output(ctx, "mktree"); err != nil {
		return nil, err
	}
	r.baseTree = cmp.Or(job.Base, r.emptyTree)
	r.baseIndex, err = r.index(ctx, "base-index", r.baseTree)
	return r, err
}

// Repo is the throwaway repo that holds the rewritten commits.
func (r *Rewriter) Repo() git.Git { return r.repo }

// Rewrite rewrites tips and their new history. It returns the new id of each commit that changed, by its old id.
func (r *Rewriter) Rewrite(ctx context.Context, tips []string) (map[string]string, error) {
	listing, err := r.feed(ctx, git.Revisions(tips, append([]string{r.Base}, r.Known...)), "rev-list", "--topo-order", "--reverse", "--boundary", "--stdin")
	if err != nil {
		return nil, err
	}
	var commits []string
	for _, id := range append(strings.Fields(listing), "-"+r.Base) {
		outside, isBoundary := strings.CutPrefix(id, "-")
		if !isBoundary {
			commits = append(commits, id)
		} else if outside != "" && !slices.Contains(r.boundary, outside) {
			r.boundary = append(r.boundary, outside)
		}
	}
	rewritten := map[string]string{}
	for _, commit := range commits {
		tree, err := r.rewriteTree(ctx, commit)
		if err != nil {
			return nil, fmt.Errorf("filter the files of commit %s: %w", commit, err)
		}
		if tree == "" && len(rewritten) == 0 {
			continue
		}
		id, err := r.rewriteCommit(ctx, commit, tree, rewritten)
		if err != nil {
			return nil, fmt.Errorf("rewrite commit %s: %w", commit, err)
		}
		if id != commit {
			rewritten[commit] = id
		}
	}
	return rewritten, nil
}

// rewriteTree returns a commit's tree with its new files filtered, or "" if that changes nothing.
func (r *Rewriter) rewriteTree(ctx context.Context, commit string) (string, error) {
	files, err := r.changedFiles(ctx, "diff-tree", r.baseTree, commit)
	if err != nil {
		return "", err
	}
	if len(files) == 0 {
		return "", nil
	}
	index, err := r.index(ctx, "commit-index", commit)
	if err != nil {
		return "", err
	}
	inBase, err := r.filtersOf(ctx, r.baseIndex, files)
	if err != nil {
		return "", err
	}
	inCommit, err := r.filtersOf(ctx, index, files)
	if err != nil {
		return "", err
	}
	var updates strings.Builder
	for _, f := range files {
		driver := r.driverFor(inBase[f.path], inCommit[f.path])
		if driver == "" || f.blob == f.oldBlob {
			continue
		}
		mode, blob, err := r.entryFor(ctx, driver, f)
		if err != nil {
			return "", err
		}
		if blob != f.blob {
			fmt.Fprintf(&updates, "%s %s\t%s\x00", mode, blob, f.path)
		}
	}
	if updates.Len() == 0 {
		return "", nil
	}
	if err := index.Stream(ctx, strings.NewReader(updates.String()), nil, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return index.Output(ctx, "write-tree")
}

// entryFor returns the mode and blob that a file gets in the rewritten tree. A mode of zeros removes the file.
func (r *Rewriter) entryFor(ctx context.Context, driver string, f file) (mode, blob string, err error) {
	blob, err = r.cleanIfNew(ctx, driver, f)
	if reason, ok := errors.AsType[filterError](err); ok {
		r.LeftOut[f.path] = string(reason)
		return f.oldMode, f.oldBlob, nil
	}
	if err != nil {
		return "", "", err
	}
	if blob != f.blob {
		r.Changed[f.path] = true
	}
	return f.mode, blob, nil
}

// cleanIfNew returns a file's filtered blob, which is the same blob if it has been filtered already.
func (r *Rewriter) cleanIfNew(ctx context.Context, driver string, f file) (string, error) {
	if driver == lfsDriver {
		isPointer, err := r.isPointer(ctx, f.blob)
		if err != nil {
			return f.blob, err
		}
		if isPointer {
			return f.blob, nil
		}
	}
	clean, err := r.alreadyClean(ctx, driver, f.blob)
	if err != nil {
		return f.blob, err
	}
	if clean {
		return f.blob, nil
	}
	return r.clean(ctx, driver, f)
}

// rewriteCommit gives a commit its rewritten parents, and a new tree unless tree is "". It keeps the authors, dates and
// message, and drops signatures, which would no longer be valid.
func (r *Rewriter) rewriteCommit(ctx context.Context, commit, tree string, rewritten map[string]string) (string, error) {
	var text, header strings.Builder
	if err := r.repo.Stream(ctx, nil, &text, "cat-file", "commit", commit); err != nil {
		return "", err
	}
	oldHeader, message, _ := strings.Cut(text.String(), "\n\n")
	changed := tree != ""
	inSignature := false
	for line := range strings.SplitSeq(oldHeader, "\n") {
		field, value, _ := strings.Cut(line, " ")
		// A line that starts with a space continues the field before it.
		if field != "" {
			inSignature = strings.HasPrefix(field, "gpgsig") || field == "mergetag"
		}
		switch {
		case inSignature:
			continue
		case field == "tree" && tree != "":
			line = "tree " + tree
		case field == "parent" && rewritten[value] != "":
			line = "parent " + rewritten[value]
			changed = true
		}
		header.WriteString(line + "\n")
	}
	if !changed {
		return commit, nil
	}
	return r.feed(ctx, header.String()+"\n"+message, "hash-object", "-t", "commit", "-w", "--stdin")
}

// feed runs git on some input, and returns its trimmed output.
func (r *Rewriter) feed(ctx context.Context, input string, args ...string) (string, error) {
	var out strings.Builder
	err := r.repo.Stream(ctx, strings.NewReader(input), &out, args...)
	return strings.TrimSpace(out.String()), err
}
