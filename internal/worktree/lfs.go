package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/filter"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// treeLFS returns a way to read the LFS store of a tree, which is safe while an agent is at work there.
func (m *Manager) treeLFS(spaceID string, r repo) lfs.Source {
	return lfs.Under(filepath.Join(m.root(spaceID), workFolder), filepath.Join(r.Work.Name, ".git", "lfs"))
}

// captureConfig returns the git configuration with which a save reads a tree. It has LFS put the objects of uncommitted
// files into the folder lfsDir. If LFS is not installed, the files are captured whole, and applyFilters makes the pointers.
func captureConfig(r repo, lfsDir string) []string {
	config := r.Git.Settings.Config()
	if lfs.Installed() {
		config = append(config, "filter.lfs.clean=git-lfs clean -- %f", "lfs.storage="+lfsDir)
	}
	return config
}

// fillLFS turns LFS on in a tree that no agent has touched, and replaces its pointers by real files. The tree gets
// only the objects of its base and of its own saved work. fillLFS returns a warning if some files stay pointers.
func (m *Manager) fillLFS(ctx context.Context, spaceID string, r repo, tree string) (warning string, err error) {
	installed := lfs.Installed()
	if installed {
		if err := gitconfig.Append(filepath.Join(tree, ".git"), lfs.TreeConfig); err != nil {
			return "", err
		}
	}
	used, err := usesFilters(ctx, m.mirrors.Git(r.Mirror), r, nil)
	if err != nil {
		return "", err
	}
	if !used && r.Git.LFS == "" {
		return "", nil
	}
	store := lfs.TreeStore(tree)
	archive, err := lfs.OpenArchive(ctx, m.store(spaceID, r), r.Git.LFS)
	if err != nil {
		return "", err
	}
	if err := archive.Extract(ctx, store); err != nil {
		return "", err
	}
	files, err := lfs.Unfilled(ctx, tree)
	if err != nil {
		return "", fmt.Errorf("find the LFS pointers in the tree: %w", err)
	}
	if len(files) == 0 {
		return "", nil
	}
	const stayPointers = "These Git LFS files are pointers in the worktree, not their content: %s. %s."
	if !installed {
		return fmt.Sprintf(stayPointers, lfs.Names(files), "Install git-lfs on the server"), nil
	}
	reason, err := m.collectBaseLFS(ctx, r, store)
	if err != nil {
		return "", err
	}
	var present, missing []lfs.File
	for _, file := range files {
		if _, err := os.Stat(store.Path(file.Pointer)); err == nil {
			present = append(present, file)
		} else {
			missing = append(missing, file)
		}
	}
	if err := lfs.Fill(ctx, tree, present); err != nil {
		return "", fmt.Errorf("write the LFS files of %s: %w", r.Work.Location, err)
	}
	if len(missing) == 0 {
		return "", nil
	}
	return fmt.Sprintf(stayPointers, lfs.Names(missing), "Neither the source nor its LFS server gave their objects"+reason), nil
}

// collectBaseLFS copies the LFS objects of a repo's base commit into a store. It takes them from the user's checkout if it
// can, and otherwise downloads them into a cache beside the mirror. A failed download is not an error: its reason is
// returned, in parentheses, for the warning.
func (m *Manager) collectBaseLFS(ctx context.Context, r repo, to lfs.Store) (reason string, err error) {
	if r.Work.Base == "" {
		return "", nil
	}
	files, err := lfs.In(ctx, m.mirrors.Git(r.Mirror), r.Work.Base)
	if err != nil {
		return "", err
	}
	user, err := userConfig(ctx, r.Work.Location)
	if err != nil {
		return "", err
	}
	cache := lfs.Store{Dir: filepath.Join(m.mirrors.Dir(r.Mirror.Key), "lfs")}
	missing, err := to.Collect(files, lfs.Store{Dir: user.LFSDir}.Source(), cache.Source())
	if err != nil {
		return "", fmt.Errorf("copy the LFS objects: %w", err)
	}
	if len(missing) == 0 {
		return "", nil
	}
	for _, file := range missing {
		// The cache may have a copy that a power cut damaged, and git-lfs does not download a file that seems to be there.
		if err := os.RemoveAll(cache.Path(file.Pointer)); err != nil {
			return "", err
		}
	}
	if err := m.downloadLFS(ctx, r, user, cache); err != nil {
		if refusal := git.Refusal(err); refusal != nil {
			err = errors.New(refusal.Stderr)
		}
		reason = " (" + run.Headline(err.Error(), 200) + ")"
	}
	_, err = to.Collect(missing, cache.Source())
	return reason, errors.Join(err, ctx.Err())
}

// downloadLFS fetches the LFS objects of a repo's base from its LFS server. It works in a throwaway repo, because git-lfs
// writes to the configuration of the repo that it runs in.
func (m *Manager) downloadLFS(ctx context.Context, r repo, user gitconfig.User, to lfs.Store) error {
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)
	if err := m.mirrors.InitBare(ctx, r.Mirror, scratch); err != nil {
		return err
	}
	// The setting goes into the repo's config file. If it were passed with -c, or GIT_DIR were set, git-lfs would also apply
	// it to a remote that is a path on this host.
	if err := git.Bare(scratch).Run(ctx, "config", "lfs.storage", to.Dir); err != nil {
		return err
	}
	args := []string{"-c", "safe.bareRepository=all"}
	var access source.Access
	url := r.Work.Location
	if source.IsLocal(url) {
		remote, err := git.User(url).Output(ctx, "ls-remote", "--get-url")
		if err != nil {
			return errors.New("the source has no remote")
		}
		if strings.HasPrefix(remote, ".") {
			remote = filepath.Join(url, remote)
		}
		url = remote
		if user.LFSURL != "" {
			args = append(args, "-c", "lfs.url="+user.LFSURL)
		}
		// With HEAD at the base commit, git-lfs obeys that commit's .lfsconfig. This is done only for a local checkout. The
		// .lfsconfig of a repo from a URL could send the server's credentials to any address.
		if err := os.WriteFile(filepath.Join(scratch, "HEAD"), []byte(r.Work.Base+"\n"), 0o600); err != nil {
			return err
		}
	} else {
		var release func()
		if access, release, err = m.access(ctx, url); err != nil {
			return err
		}
		defer release()
		url = access.URL(url)
	}
	err = access.Git(scratch).Run(ctx, append(args, "-c", "remote.origin.url="+url, "lfs", "fetch", "origin", r.Work.Base)...)
	access.Mask(err)
	return err
}

// archiveLFS extends the repo's lfs.Archive with the objects that tips need, and returns its new commit, which is in the
// rewriter's repo.
func (m *Manager) archiveLFS(ctx context.Context, spaceID string, r repo, rewriter *filter.Rewriter, tips []string, captured string, leftOut *run.LeftOut) (string, error) {
	files, err := lfs.Added(ctx, rewriter.Repo(), tips, append([]string{r.Work.Base}, rewriter.Known...))
	if err != nil {
		return "", err
	}
	archive, err := lfs.OpenArchive(ctx, rewriter.Repo(), r.Git.LFS)
	if err != nil {
		return "", err
	}
	// The work may hold the commits of another run, whose objects no upstream has.
	if len(r.Git.Foreign) > 0 {
		merged, err := lfs.Added(ctx, rewriter.Repo(), r.Git.Foreign, []string{r.Work.Base, r.Origin.Commit})
		if err != nil {
			return "", err
		}
		merged = slices.DeleteFunc(merged, func(f lfs.File) bool { return archive.Has(f.Pointer) })
		absent, err := rewriter.LFS.Collect(merged, m.treeLFS(spaceID, r))
		if err != nil {
			return "", err
		}
		files = append(files, without(merged, absent)...)
	}
	files = slices.DeleteFunc(files, func(f lfs.File) bool { return archive.Has(f.Pointer) })
	// The capture's store is opened through its parent folder, since the sandbox could have replaced it with a symlink.
	fromCapture := lfs.Under(filepath.Dir(captured), filepath.Base(captured))
	fromFiles := lfs.Working(filepath.Join(m.root(spaceID), workFolder), r.Work.Name, files)
	missing, err := rewriter.LFS.Collect(files, rewriter.LFS.Source(), fromCapture, m.treeLFS(spaceID, r), fromFiles)
	if err != nil {
		return "", err
	}
	for _, file := range missing {
		leftOut.Add(run.Omission{Path: file.Path, Reason: run.OmittedFilter, Detail: "only its Git LFS pointer is saved: the worktree lacks the object"})
	}
	return archive.Extend(ctx, rewriter.LFS, without(files, missing))
}

func without(files, others []lfs.File) []lfs.File {
	return slices.DeleteFunc(slices.Clone(files), func(f lfs.File) bool { return slices.Contains(others, f) })
}

// copyLFSInto copies the LFS objects of another run's saved work into a tree that an agent has used.
func copyLFSInto(ctx context.Context, launch git.Launcher, from git.Git, commit, work, tree string) error {
	archive, err := lfs.OpenArchive(ctx, from, commit)
	if err != nil {
		return err
	}
	if commit == "" {
		return nil
	}
	return giveLFSObjects(ctx, launch, work, tree, func(aside lfs.Store) error { return archive.Extract(ctx, aside) })
}

// giveLFSObjects copies the objects that fill puts into a store into a tree that an agent has used.
func giveLFSObjects(ctx context.Context, launch git.Launcher, work, tree string, fill func(lfs.Store) error) error {
	// The tree's .git may hold symlinks that an agent made, so the host must not write there. It puts the objects beside
	// the trees, and a sandboxed command copies them in.
	aside, err := os.MkdirTemp(work, ".lfs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(aside)
	if err := fill(lfs.Store{Dir: aside}); err != nil {
		return err
	}
	if isEmpty(aside) {
		return nil
	}
	return runScript(ctx, launch, aside+"\n", nil, `read -r from && mkdir -p "$0/.git/lfs" && cp -Rf "$from/objects" "$0/.git/lfs/"`, tree)
}
