package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// sources is empty when the flags name no repo and the current folder is no checkout that the server can see.
func (p *placing) sources(ctx context.Context, remote bool) (sources []run.Source, err error) {
	locations := p.repos
	if len(locations) == 0 && !remote {
		locations = []string{"."}
	}
	for _, location := range locations {
		if _, err := os.Stat(location); err != nil && (strings.Contains(location, ":") || !strings.Contains(location, "/")) {
			sources = append(sources, run.Source{Location: location, IncludeChanges: p.includeChanges, Carry: p.carry, Setup: p.setup})
			continue
		}
		checkout, err := worktree.Inspect(ctx, location)
		if _, noRepo := errors.AsType[*run.InvalidError](err); noRepo && len(p.repos) == 0 {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		p.checkouts = append(p.checkouts, checkout)
		sources = append(sources, run.Source{Location: checkout.Root, Ref: cmp.Or(p.request.Ref, "HEAD"), IncludeChanges: p.includeChanges, Carry: p.carry, Setup: p.setup})
	}
	return sources, nil
}

// warnOfChanges says so if a new space lacks a checkout's uncommitted changes. That takes a look at every file.
func (a *app) warnOfChanges(ctx context.Context, p *placing) {
	if !p.fromHead {
		return
	}
	for _, checkout := range p.checkouts {
		if dirty, err := checkout.Dirty(ctx); dirty {
			a.err.line(yellow, "%s has uncommitted changes, which the agent will not see. --include-changes carries them over.", checkout.Root)
		} else if err != nil && ctx.Err() == nil {
			a.err.line(yellow, "Cannot tell whether %s has uncommitted changes, which the agent would not see: %v", checkout.Root, err)
		}
	}
}

// gitUser is who git would credit in the first checkout, if it knows.
func gitUser(ctx context.Context, checkouts []worktree.Checkout) *run.GitIdentity {
	cmd := exec.CommandContext(ctx, "git", "config", "--null", "--get-regexp", `^user\.(name|email)$`)
	if len(checkouts) > 0 {
		cmd.Dir = checkouts[0].Root
	}
	out, _ := cmd.Output()
	settings := map[string]string{}
	for entry := range strings.SplitSeq(string(out), "\x00") {
		name, value, _ := strings.Cut(entry, "\n")
		settings[name] = strings.TrimSpace(value) // the last one wins, as in git
	}
	if id := (run.GitIdentity{Name: settings["user.name"], Email: settings["user.email"]}); id.Valid() {
		return &id
	}
	return nil
}
