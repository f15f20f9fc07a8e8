package source

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// CompletePartial downloads the files of a commit that a partial clone lacks, from the clone's promisor remote. They go into
// the empty folder objects, so the user's clone is not changed. It returns an upload-pack command that serves the clone
// together with those files.
func CompletePartial(ctx context.Context, start Start, commit, objects string) (uploadPack string, err error) {
	repo := git.User(start.Location)
	listing, err := repo.Output(ctx, "rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", commit, "--")
	if err != nil {
		return "", fmt.Errorf("list the files of %s: %w", start.Location, err)
	}
	var missing strings.Builder
	for line := range strings.Lines(listing + "\n") {
		if id, ok := strings.CutPrefix(line, "?"); ok {
			missing.WriteString(id)
		}
	}
	if missing.Len() == 0 {
		return "git-upload-pack", nil
	}
	remote, err := promisor(ctx, repo)
	if err != nil {
		return "", err
	}
	aside := repo.With("GIT_OBJECT_DIRECTORY="+objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+filepath.Join(start.commonDir, "objects"))
	err = Retry(ctx, remote, func() error {
		return aside.Stream(ctx, strings.NewReader(missing.String()), nil,
			"-c", "protocol.version=2", "-c", "fetch.negotiationAlgorithm=noop", "-c", "fetch.writeCommitGraph=false",
			"fetch", "--quiet", "--no-filter", "--no-tags", "--no-prune", "--no-auto-gc", "--no-write-fetch-head", "--recurse-submodules=no",
			"--stdin", "--", remote)
	})
	if refusal := git.Refusal(err); refusal != nil {
		return "", run.Invalidf("%s is a partial clone, and the files that it lacks cannot be fetched from %s: check that `git fetch` works there without a prompt (%s)",
			start.Location, remote, refusal.Stderr)
	}
	if err != nil {
		return "", err
	}
	quoted, err := syntax.Quote(objects, syntax.LangPOSIX)
	if err != nil {
		return "", err
	}
	return "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + quoted + " git-upload-pack", nil
}

// promisorSettings match the settings that mark a partial clone.
const promisorSettings = `^(remote\..*\.promisor|extensions\.partialclone)$`

// promisor returns the name of the remote from which a partial clone gets the objects that it lacks.
func promisor(ctx context.Context, repo git.Git) (string, error) {
	settings, err := repo.Records(ctx, "config", "-z", "--get-regexp", promisorSettings)
	if err != nil {
		return "", err
	}
	key, value, _ := strings.Cut(settings[0], "\n")
	if name, ok := strings.CutPrefix(key, "remote."); ok {
		return strings.TrimSuffix(name, ".promisor"), nil
	}
	return value, nil
}
