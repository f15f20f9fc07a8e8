package gitgate

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Push is what an agent asks to change in an upstream. The gate derives it from the
// objects that were sent, so it does not depend on anything that the agent claims.
type Push struct {
	Repo Repo
	// Updates are sorted by ref.
	Updates []Update
}

// Update is the change to one ref.
type Update struct {
	// Ref is the ref's full name.
	Ref string
	// Old and New are object IDs. Old is empty if the ref is created, and New if it is deleted.
	Old, New string
	// Forced is set if a tag moves at all, or another ref moves other than by a fast-forward.
	Forced, Deleted, Created bool
	// Commits are the newest of the commits that the ref gains.
	Commits []Commit
	// Total counts the commits that the ref gains. For a new ref, those are the ones
	// that no branch or tag of the upstream has.
	Total int
	// Dropped counts the commits that a forced ref loses.
	Dropped int
}

// Commit describes one commit in printable text. The author is whatever the agent wrote, and is not verified.
type Commit struct{ ID, Subject, Author string }

// Key identifies the push. Pushes that make the same changes to the same upstream have the same key, even across restarts.
func (p Push) Key() string {
	var changes []string
	for _, u := range p.Updates {
		changes = append(changes, u.Ref+" "+u.Old+" "+u.New)
	}
	slices.Sort(changes)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", p.Repo.Name, p.Repo.Upstream, changes)))
}

// String returns the text that a human is asked to approve. It lists every ref.
func (p Push) String() string {
	lines := []string{fmt.Sprintf("%s to %s", sanitize(p.Repo.Name, maxReasonRunes), sanitize(p.Repo.Upstream, maxReasonRunes))}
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

// headline describes the update in one line. Destructive ones start with a word in capitals.
func (u Update) headline() string {
	name := sanitize(u.Ref, maxRefBytes)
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

// sanitize turns text into one line of at most limit characters, with no control characters that a terminal would act on.
func sanitize(text string, limit int) string {
	printable := strings.Map(func(r rune) rune {
		switch {
		case unicode.IsPrint(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		default:
			return unicode.ReplacementChar
		}
	}, text)
	return fmt.Sprintf("%.*s", limit, strings.TrimSpace(printable))
}
