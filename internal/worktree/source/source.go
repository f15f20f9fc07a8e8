// Package source reads the repos that users name, local or remote, and never writes to them.
package source

import (
	"context"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/dispatch/dispatch/internal/core/giturl"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// Start is the point in a repo at which a tree starts.
type Start struct {
	// Location is a URL, or the top folder of a local repo.
	Location string
	// Commit is empty for a repo with no commits.
	Commit string
	// Branch is empty if the start is not a branch.
	Branch string
	// Format is the repo's hash function.
	Format string
	// Checkout is true for a local repo that is not bare.
	Checkout bool
	// Partial is true for a local partial clone, which lacks the files of older commits.
	Partial bool
	// Default is the repo's default branch, or zero if it has none.
	Default Tip

	gitDir, commonDir string
}

// Tip is where a branch stands.
type Tip struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
}

// IsLocal reports whether a location is a path and not a URL.
func IsLocal(location string) bool { return filepath.IsAbs(location) }

// Check returns an error if a source cannot work, as far as that can be told without the network.
func Check(ctx context.Context, src run.Source) error {
	if !IsLocal(src.Location) {
		return checkRemote(ctx, src)
	}
	_, err := ResolveLocal(ctx, src)
	return err
}

// Resolve finds where a source starts now. It asks the server if the source is a URL.
func Resolve(ctx context.Context, src run.Source, access Access) (Start, error) {
	if !IsLocal(src.Location) {
		if err := checkRemote(ctx, src); err != nil {
			return Start{}, err
		}
		start, err := resolveRemote(ctx, src, access)
		if git.IsID(src.Pin.Commit) {
			start.Commit = src.Pin.Commit
		}
		return start, err
	}
	return ResolveLocal(ctx, src)
}

// ResolveLocal is Resolve for a path.
func ResolveLocal(ctx context.Context, src run.Source) (Start, error) {
	looksLikeFlag := strings.HasPrefix(src.Ref, "-") || strings.HasPrefix(src.Pin.Commit, "-")
	if looksLikeFlag || strings.ContainsFunc(src.Ref+src.Location+src.Pin.Branch, unicode.IsControl) {
		return Start{}, run.Invalidf("cannot use ref %q of %q: name a branch, tag or commit, and use no control characters", src.Ref, src.Location)
	}
	pin := src.Pin
	src.Pin = run.Pin{}
	start, err := resolveCached(ctx, src)
	if pin.Commit == "" {
		return start, err
	}
	if err == nil && pin == (run.Pin{Commit: start.Commit, Branch: start.Branch}) {
		return start, nil
	}
	// The source has moved since it was pinned, so resolve the pin itself.
	if start, err = Locate(ctx, src.Location); err != nil {
		return Start{}, err
	}
	src.Pin = pin
	return resolveLocal(ctx, src, start)
}

// checkRemote validates a source that is a URL.
func checkRemote(ctx context.Context, src run.Source) error {
	if err := giturl.Check(src.Location); err != nil {
		return err
	}
	if src.IncludeChanges {
		return run.Invalidf("a URL has no uncommitted changes: name a local checkout, or leave out --include-changes")
	}
	if src.Ref == "" {
		return nil
	}
	if !strings.HasPrefix(src.Ref, "-") && !strings.ContainsRune(src.Ref, 0) {
		_, valid, err := git.Isolated("/").Ask(ctx, "check-ref-format", "--allow-onelevel", src.Ref)
		if err != nil {
			return err
		}
		if valid {
			return nil
		}
	}
	return run.Invalidf("%q is not a ref: name a branch, a tag, a full ref or a full commit id", src.Ref)
}

func unknownRef(src run.Source) error {
	return run.Invalidf("%s has no branch, tag or commit %q: check the spelling, or fetch or push it there first", src.Location, src.Ref)
}
