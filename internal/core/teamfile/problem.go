package teamfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// place is a value's path, as in workspaces[0].agents[1].model.
type place string

const workspaces place = "workspaces"

func (p place) key(key string) place {
	return place(strings.TrimPrefix(string(p)+"."+run.Headline(key, 80), "."))
}

func (p place) index(i int) place { return p + "[" + place(strconv.Itoa(i)) + "]" }

// unread returns the place that stands for those items of a list that could not be read.
func (p place) unread() place { return p + "[?]" }

func (p place) parent() place { return p[:max(strings.LastIndexAny(string(p), ".["), 0)] }

// last returns the last part of the path, quoted, for a message.
func (p place) last() string { return strconv.Quote(string(p[strings.LastIndex(string(p), ".")+1:])) }

// problem is an error that validation found at a place.
type problem struct {
	at place
	// list is set if the value refers to a name that does not exist. It is the list that should have had that name.
	list place
	err  error
}

// checker validates a Team, and collects its problems.
type checker struct{ problems []problem }

func (c *checker) check(at place, err error) {
	if err != nil && len(c.problems) < maxProblems {
		c.problems = append(c.problems, problem{at: at, err: err})
	}
}

// require records a problem unless ok is true, and returns ok.
func (c *checker) require(ok bool, at place, format string, args ...any) bool {
	if !ok {
		c.check(at, run.Invalidf(format, args...))
	}
	return ok
}

// within requires a list to have no more entries than limit.
func (c *checker) within(at place, count, limit int) bool {
	return c.require(count <= limit, at, "%s has %d entries, over the limit of %d: remove some", at.last(), count, limit)
}

// distinct requires that no name is listed twice.
func (c *checker) distinct(at place, kind string, names []string) {
	seen := map[string]bool{}
	for i, name := range names {
		c.require(name == "" || !seen[name], at.index(i), "%s %s is listed twice: remove one, or give each a name of its own", kind, quoted(name))
		seen[name] = true
	}
}

// among requires name to be one of the known names, in any letter case.
func (c *checker) among(at, list place, kind, name string, known []string) {
	found := slices.ContainsFunc(known, func(other string) bool { return folded(other) == folded(name) })
	if !found && len(c.problems) < maxProblems {
		c.problems = append(c.problems, problem{at: at, list: list, err: unknown(kind, name, known)})
	}
}

func (c *checker) line(at place, s string) {
	c.require(s == run.Headline(s, maxLine), at, "%s must be one line of at most %d characters, with single spaces", at.last(), maxLine)
}

func (c *checker) prose(at place, s string) {
	c.require(len(s) <= MaxText, at, "%s is over the limit of %d KiB: move the detail to a skill", at.last(), MaxText>>10)
}

const maxShown = 20

// summary joins messages into one error, a line each. It shows at most maxShown of them.
func summary(lines []string) error {
	lines = slices.Compact(lines)
	if len(lines) > maxShown {
		lines = append(lines[:maxShown], fmt.Sprintf("and %d more: fix these first", len(lines)-maxShown))
	}
	return run.Invalidf("%s", strings.Join(lines, "\n"))
}

func quoted(s string) string { return fmt.Sprintf("%.80q", s) }

// unknown returns the error for a name that is not among the known ones. It suggests the nearest, if one is near.
func unknown(kind, name string, known []string) error {
	if len(known) == 0 {
		return run.Invalidf("unknown %s %s: add it to the workspace's %ss", kind, quoted(name), kind)
	}
	known = known[:min(len(known), MaxSkills)]
	short := func(s string) string { return folded(run.Headline(s, 80)) }
	written := short(name)
	typos := func(other string) int { return levenshtein.ComputeDistance(written, short(other)) }
	// Two swapped letters count as two typos. So in a tie, prefer the name whose length is closest to the written one's.
	gap := func(other string) int { return max(len(other)-len(name), len(name)-len(other)) }
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Or(typos(a)-typos(b), gap(a)-gap(b)) })
	if typos(nearest) <= max(2, len(nearest)/3) {
		return run.Invalidf("unknown %s %s: did you mean %s?", kind, quoted(name), quoted(nearest))
	}
	return run.Invalidf("unknown %s %s: use one of %s", kind, quoted(name), run.Headline(strings.Join(known, ", "), 300))
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

func agentName(a Agent) string          { return a.Name }
func repoName(r team.LinkedRepo) string { return r.Name }
func skillName(s team.Skill) string     { return s.Name }
