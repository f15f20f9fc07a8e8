package userrepo

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// The refs in a bundle of saved work. The server writes such bundles, and Fetch reads them.
const (
	// BundleHeadRef is the commit at which the work ends.
	BundleHeadRef = "refs/dispatch/head"
	// BundleOthersPrefix starts the refs of the agent's other branches and its stashes.
	BundleOthersPrefix = "refs/dispatch/others/"
	// BundleTagsPrefix starts the refs of the agent's tags.
	BundleTagsPrefix = "refs/dispatch/tags/"
	// BundleLFSRef is the lfs.Archive that holds the work's Git LFS objects, if it has any.
	BundleLFSRef = "refs/dispatch/lfs"
)

// unbundle stores a bundle's objects in the repo, and returns the object id of each of its refs.
func unbundle(ctx context.Context, repo git.Git, repoDir, bundleFile string, work run.Work) (map[string]string, error) {
	if work.Base != "" {
		base, err := repo.Commit(ctx, work.Base)
		if err != nil {
			return nil, fmt.Errorf("look for the work's base commit: %w", err)
		}
		if base == "" {
			return nil, run.Invalidf("%s lacks commit %.12s, on which the work is based: run this in a clone of %s after `git fetch`, "+
				"or add --history to bring that commit too", repoDir, work.Base, work.Location)
		}
	}
	bundleFile, err := filepath.Abs(bundleFile)
	if err != nil {
		return nil, err
	}
	heads, err := unbundleObjects(ctx, repo, repoDir, bundleFile, work.Base)
	if err != nil {
		return nil, fmt.Errorf("unpack the bundle: %w", err)
	}
	tips := map[string]string{}
	for line := range strings.SplitSeq(heads, "\n") {
		id, ref, _ := strings.Cut(line, " ")
		tips[ref] = id
	}
	// Work that began in a shallow clone has a history that breaks off. Git treats a branch that leads to a missing
	// commit as corruption, so check that the history is whole before any branch is made.
	err = repo.Run(ctx, slices.Concat([]string{"rev-list", "--quiet"}, slices.Collect(maps.Values(tips)), []string{"--not", "--all", "--"})...)
	if git.Refusal(err) != nil {
		return nil, run.Invalidf("the work began in a shallow clone, and %s lacks the history before it: fetch into a full clone (`git fetch --unshallow`), "+
			"or take the patch from `dispatch diff`", repoDir)
	}
	return tips, err
}

// unbundleObjects does what `git bundle unbundle` does, and returns the "ID REF" lines that it prints.
//
// A bundle's LFS objects belong in the repo's LFS store, and must never stay among its git objects. So a bundle that
// has any is unpacked into a quarantine folder, from which the LFS objects and the rest are each copied to their place.
func unbundleObjects(ctx context.Context, repo git.Git, repoDir, bundleFile, base string) (string, error) {
	heads, err := repo.Output(ctx, "bundle", "list-heads", bundleFile)
	if err != nil {
		return "", err
	}
	var lfsArchive string
	var lines, tips []string
	for line := range strings.SplitSeq(heads, "\n") {
		id, ref, _ := strings.Cut(line, " ")
		if ref == BundleLFSRef {
			lfsArchive = id
		} else {
			lines = append(lines, line)
			tips = append(tips, id)
		}
	}
	if lfsArchive == "" {
		return repo.Output(ctx, "bundle", "unbundle", bundleFile)
	}

	objects, err := repo.Output(ctx, "rev-parse", "--path-format=absolute", "--git-path", "objects")
	if err != nil {
		return "", err
	}
	// If a crash leaves this folder behind, `git gc` removes it, because of its prefix.
	quarantineDir, err := os.MkdirTemp(objects, "tmp_objdir-dispatch-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(quarantineDir)
	if err := os.Mkdir(filepath.Join(quarantineDir, "info"), 0o700); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(quarantineDir, "info", "alternates"), []byte(objects+"\n"), 0o600); err != nil {
		return "", err
	}
	quarantine := repo.With("GIT_OBJECT_DIRECTORY=" + quarantineDir)
	if err := quarantine.Run(ctx, "bundle", "unbundle", bundleFile); err != nil {
		return "", err
	}
	if err := extractLFS(ctx, quarantine, lfsArchive, repoDir); err != nil {
		return "", fmt.Errorf("store the Git LFS objects: %w", err)
	}
	return strings.Join(lines, "\n"), quarantine.Transfer(ctx, repo, tips, []string{base})
}

// extractLFS copies the objects of an lfs.Archive into the LFS store of the repo in repoDir.
func extractLFS(ctx context.Context, from git.Git, archiveCommit, repoDir string) error {
	start, err := source.Locate(ctx, repoDir)
	if err != nil {
		return err
	}
	config, err := gitconfig.Read(ctx, start.Location)
	if err != nil {
		return err
	}
	archive, err := lfs.OpenArchive(ctx, from, archiveCommit)
	if err != nil {
		return err
	}
	return archive.Extract(ctx, lfs.Store{Dir: config.LFSDir, Sync: true})
}
