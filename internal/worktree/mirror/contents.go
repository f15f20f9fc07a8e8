package mirror

import "context"

// maxKnown bounds what is remembered of one mirror.
const maxKnown = 256

// Contents is what a mirror has for a commit, beside its files.
type Contents struct {
	// Tags are those of its history, as lines of packed-refs.
	Tags string
	// Modules is true if it has a .gitmodules.
	Modules bool
}

// knowledge is what git has said of a mirror since its last fetch. The mirror's lock guards it.
type knowledge struct {
	pinned   map[string]string
	contents map[string]Contents
}

func (s *Set) knowledge(id ID) *knowledge {
	stored, _ := s.known.LoadOrStore(id.Key, &knowledge{})
	k := stored.(*knowledge)
	if k.pinned == nil || len(k.pinned)+len(k.contents) > maxKnown {
		k.pinned, k.contents = map[string]string{}, map[string]Contents{}
	}
	return k
}

// pinned returns the commit that the mirror holds for an object of the source, or "".
func (s *Set) pinned(ctx context.Context, id ID, object string) (commit string, err error) {
	k := s.knowledge(id)
	if k.pinned[object] == "" {
		k.pinned[object], err = s.Git(id).Commit(ctx, "refs/pins/"+object)
	}
	return k.pinned[object], err
}

// Contents describes a commit that the mirror holds, or none if that is "".
func (s *Set) Contents(ctx context.Context, id ID, commit string) (Contents, error) {
	release, err := s.locks.Take(ctx, "mirror "+id.Key)
	if err != nil {
		return Contents{}, err
	}
	defer release()
	k := s.knowledge(id)
	c, ok := k.contents[commit]
	if ok || commit == "" {
		return c, nil
	}
	if c.Tags, err = s.Git(id).Output(ctx, "for-each-ref", "--merged="+commit, "--format=%(objectname) %(refname)", "refs/tags"); err != nil {
		return c, err
	} else if c.Tags != "" {
		c.Tags += "\n"
	}
	if _, c.Modules, err = s.Git(id).Ask(ctx, "rev-parse", "--quiet", "--verify", commit+":.gitmodules"); err == nil {
		k.contents[commit] = c
	}
	return c, err
}
