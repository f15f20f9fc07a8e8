package mirror

import (
	"context"
	"fmt"
)

// maxKnown bounds the number of answers that are cached for one mirror.
const maxKnown = 256

// Contents is what a new tree needs to know of a commit, besides its files.
type Contents struct {
	// Tags lists the tags in the commit's history, in the format of packed-refs.
	Tags string
	// Modules is true if the commit has a .gitmodules file.
	Modules bool
}

// gitCache holds git's answers about a mirror since its last fetch. The mirror's lock guards it.
type gitCache struct {
	pinned   map[string]string
	contents map[string]Contents
}

func (s *Set) cacheFor(id ID) *gitCache {
	stored, _ := s.known.LoadOrStore(id.Key, &gitCache{})
	k := stored.(*gitCache)
	if k.pinned == nil || len(k.pinned)+len(k.contents) > maxKnown {
		k.pinned = map[string]string{}
		k.contents = map[string]Contents{}
	}
	return k
}

// pinned returns the commit that the mirror has pinned for a commit or tag of the source, or "" if it has none.
func (s *Set) pinned(ctx context.Context, id ID, object string) (commit string, err error) {
	k := s.cacheFor(id)
	if k.pinned[object] == "" {
		k.pinned[object], err = s.Git(id).Commit(ctx, "refs/pins/"+object)
	}
	return k.pinned[object], err
}

// Contents describes a commit that the mirror holds. For an empty id it returns the zero Contents.
func (s *Set) Contents(ctx context.Context, id ID, commit string) (Contents, error) {
	release, err := s.locks.Take(ctx, "mirror "+id.Key)
	if err != nil {
		return Contents{}, err
	}
	defer release()
	k := s.cacheFor(id)
	c, ok := k.contents[commit]
	if ok || commit == "" {
		return c, nil
	}
	c.Tags, err = s.Git(id).Output(ctx, "for-each-ref", "--merged="+commit, "--format=%(objectname) %(refname)", "refs/tags")
	if err != nil {
		return c, fmt.Errorf("list the tags: %w", err)
	}
	if c.Tags != "" {
		c.Tags += "\n"
	}
	_, c.Modules, err = s.Git(id).Ask(ctx, "rev-parse", "--quiet", "--verify", commit+":.gitmodules")
	if err != nil {
		return c, fmt.Errorf("look for submodules: %w", err)
	}
	k.contents[commit] = c
	return c, nil
}
