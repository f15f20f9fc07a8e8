package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

const (
	maxSubmoduleDepth = 16
	// treeName is a tree's folder until a space has it.
	treeName = "tree"
)

// plan is all that decides what a new tree holds.
type plan struct {
	// parts has the repo, and then each submodule after its parent.
	parts []part
	// checkout is true if all of them are read from a local checkout.
	checkout bool
	// carry lists the folders to copy from it, and stamp is their state.
	carry []string
	stamp string
}

type part struct {
	name, parent, location string
	mirror                 mirror.ID
	layout                 mirror.Layout
	settings               gitconfig.Settings
}

func (p plan) equal(q plan) bool {
	return slices.Equal(p.parts, q.parts) && slices.Equal(p.carry, q.carry) && p.stamp == q.stamp
}

// plan finds what a source holds now, and brings that into the mirrors.
func (m *Manager) plan(ctx context.Context, src run.Source) (p plan, err error) {
	start, err := m.addPart(ctx, &p, src, "", treeName, 0)
	// A pull request's tree comes from the checkout's upstream, with nothing to carry.
	if p.checkout = start.Checkout; err != nil {
		return p, err
	}
	if p.checkout {
		p.carry, err = source.Carried(ctx, start, src.Carry)
	}
	p.stamp = p.restamp(ctx)
	return p, err
}

// restamp returns the present state of the folders to carry.
func (p plan) restamp(ctx context.Context) string {
	var paths []string
	for _, name := range p.carry {
		paths = append(paths, filepath.Join(p.parts[0].location, name))
	}
	return disk.Stamp(ctx, paths...)
}

func (m *Manager) addPart(ctx context.Context, p *plan, src run.Source, parent, name string, depth int) (source.Start, error) {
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
	p.parts = append(p.parts, part{name, parent, start.Location, id, layout, user.Settings})
	if !layout.Modules {
		return start, nil
	}
	submodules, err := source.Submodules(ctx, m.mirrors.Git(id), start, src.IncludeChanges)
	if err != nil {
		return start, err
	}
	for _, sub := range submodules {
		if _, err := m.addPart(ctx, p, sub.Source, name, path.Join(name, sub.Path), depth+1); err != nil {
			return start, fmt.Errorf("submodule %s: %w", sub.Path, err)
		}
	}
	return start, nil
}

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

// forPoolKey marks the context of work that no run has asked for.
type forPoolKey struct{}

// access returns the way to reach a URL for the run that is asking. Unless there is an error, the caller releases it.
func (m *Manager) access(ctx context.Context, location string) (access source.Access, release func(), err error) {
	if ctx.Value(forPoolKey{}) != nil && m.Authorize != nil {
		return source.Access{}, nil, errors.New("a URL is asked only on behalf of a run")
	}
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
