package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

const (
	maxSubmoduleDepth = 16
	// treeName is the name of a tree's folder until it is moved into a space.
	treeName = "tree"
)

// plan holds everything that determines what a new tree contains. Two trees with equal plans are interchangeable.
type plan struct {
	// parts lists the top repo first, and then each submodule after its parent.
	parts []repoPlan
	// checkout is true if the source is a local checkout, and not a URL or a bare repo.
	checkout bool
	// start is where the top repo starts in its source.
	start source.Start
	// setup is the command that prepares the tree: the source's, or else that of the repo's own file.
	setup string
	// pull is true for a pull request.
	pull bool
	// carry lists the ignored files and folders to copy from the checkout. stamp changes whenever their contents do.
	carry []string
	stamp string
}

// repoPlan is the part of a plan for one repo: the tree itself, or a submodule.
type repoPlan struct {
	name, parent, location string
	mirror                 mirror.ID
	layout                 mirror.Layout
	settings               gitconfig.Settings
}

func (p plan) equal(q plan) bool {
	return slices.Equal(p.parts, q.parts) && slices.Equal(p.carry, q.carry) && p.stamp == q.stamp && p.setup == q.setup && p.pull == q.pull
}

// plan works out what a tree of a source would contain now, and fetches those commits into the mirrors.
func (m *Manager) plan(ctx context.Context, src run.Source) (p plan, err error) {
	start, err := m.planRepo(ctx, &p, src, "", treeName, 0)
	p.checkout = start.Checkout
	p.start = start
	if err != nil {
		return p, err
	}
	top := p.parts[0]
	p.pull = src.IsPull()
	var setup agentsetup.Setup
	if !src.IncludeChanges { // The caller then reads the repo's file itself, once the tree has the changes.
		setup, err = m.mirrors.Setup(ctx, top.mirror, settingsCommit(top.layout.Commit, top.layout.Origin.Commit, p.pull), nil)
		if err != nil {
			return p, err
		}
	}
	var carry []string
	if p.setup, carry, err = m.preparation(ctx, src, top.location, setup.File); err != nil {
		return p, err
	}
	if src.IncludeChanges {
		p.setup = "" // The setup command must see the uncommitted changes, so the pool cannot run it ahead of time.
	}

	// The tree of a pull request comes from the checkout's upstream. It does not count as a checkout, and carries nothing.
	if p.checkout {
		p.carry, err = source.Carried(ctx, start, carry)
	}
	p.stamp = p.currentStamp(ctx)
	return p, err
}

// currentStamp returns a stamp of the folders to carry, as they are now.
func (p plan) currentStamp(ctx context.Context) string {
	var paths []string
	for _, name := range p.carry {
		paths = append(paths, filepath.Join(p.parts[0].location, name))
	}
	return disk.Stamp(ctx, paths...)
}

// planRepo adds a repo to the plan, and then its submodules, recursively.
func (m *Manager) planRepo(ctx context.Context, p *plan, src run.Source, parent, name string, depth int) (source.Start, error) {
	if depth > maxSubmoduleDepth {
		return source.Start{}, run.Invalidf("submodules are nested more than %d deep: look for a cycle in .gitmodules", maxSubmoduleDepth)
	}
	id, start, err := m.updateMirror(ctx, src)
	if err != nil {
		return start, err
	}
	layout := mirror.Layout{Commit: start.Commit, Branch: start.Branch, Top: parent == ""}
	if start.Commit != "" {
		layout.Origin = start.Default
	}
	if layout.Contents, err = m.mirrors.Contents(ctx, id, start.Commit); err != nil {
		return start, err
	}
	user, err := userConfig(ctx, start.Location)
	if err != nil {
		return start, err
	}
	p.parts = append(p.parts, repoPlan{name: name, parent: parent, location: start.Location, mirror: id, layout: layout, settings: user.Settings})
	if !layout.Modules {
		return start, nil
	}
	submodules, err := source.Submodules(ctx, m.mirrors.Git(id), start, src.IncludeChanges)
	if err != nil {
		return start, err
	}
	for _, sub := range submodules {
		if _, err := m.planRepo(ctx, p, sub.Source, name, path.Join(name, sub.Path), depth+1); err != nil {
			return start, fmt.Errorf("submodule %s: %w", sub.Path, err)
		}
	}
	return start, nil
}

// updateMirror fetches a source into its mirror, with the credentials from Authorize if it is a URL.
func (m *Manager) updateMirror(ctx context.Context, src run.Source) (mirror.ID, source.Start, error) {
	if m.Authorize == nil || source.IsLocal(src.Location) {
		return m.mirrors.Update(ctx, src, source.Access{})
	}
	if err := source.Check(ctx, src); err != nil {
		return mirror.ID{}, source.Start{}, err
	}
	access, release, err := m.access(ctx, src.Location)
	if err != nil {
		return mirror.ID{}, source.Start{}, err
	}
	defer release()
	return m.mirrors.Update(ctx, src, access)
}

// withoutURLs returns a Manager that refuses to fetch from a URL where that would need authorizing. The pool fills its
// trees with it: no run has asked for that work, so there are no credentials that it may use.
func (m *Manager) withoutURLs() *Manager {
	if m.Authorize == nil {
		return m
	}
	return m.For(m.scope, func(context.Context, string) (url, token string, release func(), err error) {
		return "", "", nil, errors.New("a URL is asked only on behalf of a run")
	})
}

// access returns the credentials with which the calling run may reach a URL. Unless it fails, the caller must call release.
func (m *Manager) access(ctx context.Context, location string) (access source.Access, release func(), err error) {
	var url, token string
	if m.Authorize != nil {
		if url, token, release, err = m.Authorize(ctx, location); err != nil {
			return source.Access{}, nil, fmt.Errorf("get access to %s: %w", location, err)
		}
	}
	if release == nil {
		release = func() {}
	}
	if access, err = source.WithToken(ctx, cmp.Or(url, location), token); err != nil {
		release()
		return source.Access{}, nil, err
	}
	return access, release, nil
}
