package git

import (
	"context"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Repository describes where a local repository lies. All its paths are absolute.
type Repository struct {
	// Location is the top folder of a checkout, or the git folder of a bare repository.
	Location string
	// Checkout is set if the repository has a working tree.
	Checkout bool
	// GitDir is the git folder. CommonDir differs from it in a linked worktree, and holds the objects and refs.
	GitDir, CommonDir string
	// Format is the hash function of the object IDs, such as "sha1".
	Format string
}

// Locate finds the repository that contains dir. It returns a *run.InvalidError if there is none that can be read.
func Locate(ctx context.Context, dir string) (Repository, error) {
	out, err := User(dir).Output(ctx, "rev-parse", "--show-object-format", "--is-bare-repository",
		"--path-format=absolute", "--git-dir", "--git-common-dir", "--show-toplevel")
	lines := strings.Split(out, "\n")
	if err == nil {
		if len(lines) != 5 {
			return Repository{}, run.Invalidf("the path of the repo at %q has a line break: rename the folder", dir)
		}
		return Repository{Format: lines[0], GitDir: lines[2], CommonDir: lines[3], Location: lines[4], Checkout: true}, nil
	}

	refusal := Refusal(err)
	switch {
	case refusal == nil:
		return Repository{}, fmt.Errorf("find the repo at %s: %w", dir, err)
	case len(lines) == 4 && lines[1] == "true":
		// In a bare repository, git prints the first four answers and then fails on --show-toplevel.
		return Repository{Format: lines[0], GitDir: lines[2], CommonDir: lines[3], Location: lines[2]}, nil
	case strings.Contains(refusal.Stderr, "not a git repository (or any"):
		return Repository{}, run.Invalidf("%s is not a git repo: run this in a checkout, or name one with -C", dir)
	default:
		return Repository{}, run.Invalidf("%s is not a git repo that can be read (%s): name one with -C", dir, strings.TrimPrefix(refusal.Stderr, "fatal: "))
	}
}
