package worktree

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/worktree/disk"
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
	if p.parts = append(p.parts, part{name, parent, start.Location, id, layout}); !layout.Modules {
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
	url, token, release, err := m.Authorize(ctx, src.Location)
	if err != nil {
		return mirror.ID{}, source.Start{}, fmt.Errorf("get access to %s: %w", src.Location, err)
	}
	if release != nil {
		defer release()
	}
	access, err := source.WithToken(ctx, cmp.Or(url, src.Location), token)
	if err != nil {
		return mirror.ID{}, source.Start{}, err
	}
	return m.mirrors.Update(ctx, src, access)
}
