package gitgate

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Push is what an agent asks to change in an upstream. The gate works it out from the objects.
type Push struct {
	Repo Repo
	// Updates are sorted by ref.
	Updates []Update
}

// Update is the change to one ref.
type Update struct {
	// Ref is a full name. Old is empty if it is created, and New if it is deleted.
	Ref, Old, New string
	// Forced is true if a tag moves, or another ref moves in any way but forward.
	Forced, Deleted, Created bool
	// Commits are the newest of the Total that the ref gains. For a new ref, those count that no
	// branch or tag of the upstream has.
	Commits []Commit
	Total   int
	// Dropped counts the commits that a forced ref loses.
	Dropped int
}

// Commit is one commit, as a line of printable text. Its author is whatever the agent claimed.
type Commit struct{ ID, Subject, Author string }

// Key is the same for pushes that make the same changes to the same upstream, in any process.
func (p Push) Key() string {
	var changes []string
	for _, u := range p.Updates {
		changes = append(changes, u.Ref+" "+u.Old+" "+u.New)
	}
	slices.Sort(changes)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", p.Repo.Name, p.Repo.Upstream, changes)))
}

// String is the text that a human approves. It names every ref.
func (p Push) String() string {
	lines := []string{fmt.Sprintf("%s to %s", plain(p.Repo.Name, maxReasonRunes), plain(p.Repo.Upstream, maxReasonRunes))}
	for _, u := range p.Updates {
		lines = append(lines, "  "+u.headline())
		for _, c := range u.Commits {
			lines = append(lines, fmt.Sprintf("    %.10s %s (%s)", c.ID, c.Subject, c.Author))
		}
		if more := u.Total - len(u.Commits); more > 0 {
			lines = append(lines, fmt.Sprintf("    and %d more", more))
		}
	}
	return strings.Join(lines, "\n")
}

func (u Update) headline() string {
	name := plain(u.Ref, maxRefBytes)
	if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
		name = "branch " + branch
	} else if tag, ok := strings.CutPrefix(name, "refs/tags/"); ok {
		name = "tag " + tag
	}
	switch {
	case u.Deleted:
		return fmt.Sprintf("DELETE %s, now at %.10s", name, u.Old)
	case u.Created:
		return fmt.Sprintf("create %s at %.10s, adding %s", name, u.New, commits(u.Total))
	case u.Forced:
		return fmt.Sprintf("FORCE %s from %.10s to %.10s, dropping %s and adding %d", name, u.Old, u.New, commits(u.Dropped), u.Total)
	}
	return fmt.Sprintf("update %s from %.10s to %.10s, adding %s", name, u.Old, u.New, commits(u.Total))
}

func commits(n int) string {
	if n == 1 {
		return "1 commit"
	}
	return fmt.Sprintf("%d commits", n)
}

// plain makes text one line of at most limit characters, none of which can steer a terminal.
func plain(text string, limit int) string {
	return fmt.Sprintf("%.*s", limit, strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsPrint(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return unicode.ReplacementChar
	}, text)))
}
