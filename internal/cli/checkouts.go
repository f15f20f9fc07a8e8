package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// resolveSources returns the repos that -C names, or else the checkout that holds the current folder. It returns none
// if no repo is named and the current folder is not a checkout, or the server is remote and so cannot see that folder.
func (o *spaceOptions) resolveSources(ctx context.Context, remoteServer bool) ([]run.Source, error) {
	locations := o.repos
	implicit := len(locations) == 0
	if implicit && !remoteServer {
		locations = []string{"."}
	}
	var sources []run.Source
	for _, location := range locations {
		src := run.Source{Location: location, IncludeChanges: o.includeChanges, Carry: o.carry, Setup: o.setup}
		if isURLOrLinkedName(location) {
			sources = append(sources, src)
			continue
		}
		checkout, err := userrepo.Inspect(ctx, location)
		if _, notARepo := errors.AsType[*run.InvalidError](err); notARepo && implicit {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if len(sources) == 0 {
			o.folder = checkout.FolderOf(location)
		}
		o.checkouts = append(o.checkouts, checkout)
		src.Location = checkout.Root
		src.Ref = cmp.Or(o.request.Ref, "HEAD")
		sources = append(sources, src)
	}
	return sources, nil
}

// isURLOrLinkedName reports whether a value of -C is for the server to resolve. A path that exists never is.
func isURLOrLinkedName(location string) bool {
	if _, err := os.Stat(location); err == nil {
		return false
	}
	return strings.Contains(location, ":") || !strings.Contains(location, "/")
}

// warnOfUncommittedChanges warns if a new space starts without a checkout's uncommitted changes.
// It looks at every file, so it is slow in a large repo.
func (a *app) warnOfUncommittedChanges(ctx context.Context, opts *spaceOptions) {
	if !opts.startsFromHead {
		return
	}
	for _, checkout := range opts.checkouts {
		dirty, err := checkout.Dirty(ctx)
		switch {
		case dirty:
			a.warnf("%s has uncommitted changes, which the agent will not see. --include-changes carries them over.", checkout.Root)
		case err != nil && ctx.Err() == nil:
			a.warnf("Cannot tell whether %s has uncommitted changes, which the agent would not see: %v", checkout.Root, err)
		}
	}
}

// gitUser returns git's user.name and user.email in the first checkout, or in the current folder if there is none.
// It returns nil unless they make a valid identity.
func gitUser(ctx context.Context, checkouts []userrepo.Checkout) *run.GitIdentity {
	cmd := exec.CommandContext(ctx, "git", "config", "--null", "--get-regexp", `^user\.(name|email)$`)
	if len(checkouts) > 0 {
		cmd.Dir = checkouts[0].Root
	}
	out, _ := cmd.Output() // Git fails if neither is set.
	settings := map[string]string{}
	for entry := range strings.SplitSeq(string(out), "\x00") {
		name, value, _ := strings.Cut(entry, "\n")
		settings[name] = strings.TrimSpace(value) // The last value wins, as it does in git.
	}
	identity := run.GitIdentity{Name: settings["user.name"], Email: settings["user.email"]}
	if !identity.Valid() {
		return nil
	}
	return &identity
}
