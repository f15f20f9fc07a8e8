package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// transientRefs are the prefixes of refs that hold no work of their own.
var transientRefs = []string{"refs/remotes/", "refs/prefetch/", "refs/bisect/", "refs/rewritten/", "refs/original/"}

// repoAt returns a sandboxed git for a repo that the agent controls. Setting GIT_DIR keeps git from falling back to the repo
// of a parent folder.
func (c Capture) repoAt(dir string) git.Git {
	return git.Through(c.Launch, dir).With("GIT_DIR=.git")
}

// readRefs reads the agent's refs, and records in leftOut those that cannot be saved.
func (c Capture) readRefs(ctx context.Context, root *os.Root, leftOut *run.LeftOut) (Refs, error) {
	repo := c.repoAt(c.Dir)
	out, err := repo.Output(ctx, "for-each-ref", "--format=%(objectname) %(refname) %(HEAD)")
	if err != nil {
		return Refs{}, err
	}
	refs := Refs{Branches: map[string]string{}}
	listed := map[string]bool{}
	isSourceTag := c.sourceTags()
	for line := range strings.Lines(out) {
		id, rest, _ := strings.Cut(line, " ")
		ref, mark, _ := strings.Cut(rest, " ")
		listed[ref] = true
		branch, isBranch := strings.CutPrefix(ref, "refs/heads/")
		tag, isTag := strings.CutPrefix(ref, "refs/tags/")
		name := []byte(ref) // This copy is masked in place below.
		switch {
		case isTransient(ref) || (isTag && isSourceTag[id+" "+tag]):
			// This is not the agent's work.
		case !utf8.ValidString(ref):
			leftOut.Add(run.Omission{Ref: ref, Reason: run.OmittedRefused, Detail: "its name is not UTF-8"})
		case c.Masker.mask(name):
			leftOut.Add(run.Omission{Ref: string(name), Reason: run.OmittedToken})
		case isBranch:
			refs.Branches[branch] = id
			if strings.HasPrefix(mark, "*") {
				refs.Commit, refs.Branch = id, branch
			}
		case isTag:
			refs.setTag(tag, id)
		case ref == "refs/stash":
			log, err := repo.Output(ctx, "rev-list", "--walk-reflogs", ref, "--")
			if err != nil && !isDamage(err) {
				return Refs{}, err
			}
			refs.Stashes = slices.Compact(append([]string{id}, strings.Fields(log)...))
		default:
			leftOut.Add(run.Omission{Ref: ref, Reason: run.OmittedRefused, Detail: "only branches, tags and stashes are saved"})
		}
	}
	reportBrokenRefs(root, listed, leftOut)
	// An unfinished rebase or merge may hold uncommitted work in a stash that has no ref.
	for _, name := range []string{"rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"} {
		var content strings.Builder
		if _, err := c.readGitFile(name, &content, 128); err == nil && git.IsID(strings.TrimSpace(content.String())) {
			refs.Stashes = slices.Insert(refs.Stashes, 0, strings.TrimSpace(content.String()))
		}
	}
	if refs.Commit == "" {
		if refs.Commit, _, err = repo.Ask(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); err != nil {
			return Refs{}, err
		}
	}
	if refs.Commit == "" {
		// With no commit under HEAD, as after a second `git init`, the files go on top of the last save.
		refs.Commit = c.Last.Commit
		if refs.Commit == "" {
			refs.Branch, err = repo.Branch(ctx)
			refs.Branch = cmp.Or(refs.Branch, c.Last.Branch)
		}
	}
	return refs, err
}

func isTransient(ref string) bool {
	return slices.ContainsFunc(transientRefs, func(prefix string) bool { return strings.HasPrefix(ref, prefix) })
}

// sourceTags returns the set of tags that the tree started with or that its last fetch brought, each as "ID NAME".
func (c Capture) sourceTags() map[string]bool {
	tags := map[string]bool{}
	for line := range strings.SplitSeq(c.BaseTags, "\n") {
		tags[strings.Replace(line, " refs/tags/", " ", 1)] = true
	}
	var fetched strings.Builder
	if _, err := c.readGitFile("FETCH_HEAD", &fetched, maxReflog); err != nil {
		return tags
	}
	for line := range strings.Lines(fetched.String()) {
		id, _, _ := strings.Cut(line, "\t")
		if _, rest, isTag := strings.Cut(line, "\ttag '"); isTag {
			name, _, _ := strings.Cut(rest, "' of ")
			tags[id+" "+name] = true
		}
	}
	return tags
}

// reportBrokenRefs adds to leftOut the files under .git/refs that git did not list, because it could not parse them.
func reportBrokenRefs(root *os.Root, listed map[string]bool, leftOut *run.LeftOut) {
	_ = fs.WalkDir(root.FS(), ".git/refs", func(name string, entry fs.DirEntry, err error) error {
		ref := strings.TrimPrefix(name, ".git/")
		switch {
		case errors.Is(err, fs.ErrNotExist) || isTransient(ref):
		case err != nil, entry.IsDir() && !canList(entry):
			leftOut.Add(run.Omission{Ref: ref, Reason: run.OmittedUnreadable})
		case !entry.IsDir() && !listed[ref] && !strings.HasSuffix(ref, ".lock"):
			leftOut.Add(run.Omission{Ref: ref, Reason: run.OmittedDamaged})
		}
		// Every error has been recorded above, so the walk itself cannot fail.
		return nil
	})
}

// soundRefs returns the refs whose whole history can be read, and records the others in leftOut. A broken branch or HEAD
// stays where it was in the last save.
func (a *attempt) soundRefs(ctx context.Context, refs Refs) (Refs, error) {
	verdicts := map[string]error{}
	for _, id := range refs.ids() {
		revisions := strings.NewReader(git.Revisions([]string{id + "^{commit}"}, a.known()))
		verdicts[id] = a.history.Stream(ctx, revisions, nil, "rev-list", "--quiet", "--objects", "--missing=allow-any", "--stdin")
		if err := verdicts[id]; err != nil && !isDamage(err) {
			return Refs{}, err
		}
	}
	broken := func(ref, id string) bool {
		if verdicts[id] != nil {
			a.leftOut.Add(run.Omission{Ref: ref, Reason: run.OmittedDamaged, Detail: complaint(verdicts[id])})
		}
		return verdicts[id] != nil
	}
	sound := Refs{Commit: refs.Commit, Branch: refs.Branch, Branches: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(refs.Branches)) {
		if !broken("refs/heads/"+name, refs.Branches[name]) {
			sound.Branches[name] = refs.Branches[name]
		} else if last, saved := a.Last.Branches[name]; saved {
			sound.Branches[name] = last
		}
	}
	for _, name := range slices.Sorted(maps.Keys(refs.Tags)) {
		if !broken("refs/tags/"+name, refs.Tags[name]) {
			sound.setTag(name, refs.Tags[name])
		}
	}
	for _, id := range refs.Stashes {
		if !broken(stashName(id), id) {
			sound.Stashes = append(sound.Stashes, id)
		}
	}
	if broken("HEAD", refs.Commit) {
		sound.Commit = a.Last.Commit
		if sound.Branches[sound.Branch] != sound.Commit {
			sound.Branch = ""
		}
		if sound.Commit == "" {
			sound.Branch = cmp.Or(sound.Branch, a.Last.Branch)
		}
	}
	return sound, nil
}

// readGitFile copies up to limit bytes of a regular file in the tree's .git to w. It follows no symlink out of the tree.
func (c Capture) readGitFile(name string, w io.Writer, limit int64) (info os.FileInfo, err error) {
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	name = filepath.Join(".git", name)
	if info, err = root.Lstat(name); err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, os.ErrInvalid
	}
	return disk.CopyPlain(w, root.OpenFile, name, limit)
}
