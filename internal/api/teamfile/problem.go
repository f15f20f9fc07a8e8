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

// unread stands for the items of a list that could not be read.
func (p place) unread() place { return p + "[?]" }

func (p place) parent() place { return p[:max(strings.LastIndexAny(string(p), ".["), 0)] }

func (p place) last() string { return strconv.Quote(string(p[strings.LastIndex(string(p), ".")+1:])) }

type problem struct {
	at place
	// list is where the name that the value refers to is missing.
	list place
	err  error
}

type checker struct{ problems []problem }

func (c *checker) check(at place, err error) {
	if err != nil && len(c.problems) < maxProblems {
		c.problems = append(c.problems, problem{at: at, err: err})
	}
}

func (c *checker) require(ok bool, at place, format string, args ...any) bool {
	if !ok {
		c.check(at, run.Invalidf(format, args...))
	}
	return ok
}

func (c *checker) within(at place, count, limit int) bool {
	return c.require(count <= limit, at, "%s has %d entries, over the limit of %d: remove some", at.last(), count, limit)
}

func (c *checker) distinct(at place, kind string, names []string) {
	seen := map[string]bool{}
	for i, name := range names {
		c.require(name == "" || !seen[name], at.index(i), "%s %s is listed twice: remove one, or give each a name of its own", kind, quoted(name))
		seen[name] = true
	}
}

// among checks a reference, which may be in any letter case.
func (c *checker) among(at, list place, kind, name string, known []string) {
	if len(c.problems) < maxProblems && !slices.ContainsFunc(known, func(other string) bool { return folded(other) == folded(name) }) {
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

// summary makes one error of many, a line each.
func summary(lines []string) error {
	if lines = slices.Compact(lines); len(lines) > maxShown {
		lines = append(lines[:maxShown], fmt.Sprintf("and %d more: fix these first", len(lines)-maxShown))
	}
	return run.Invalidf("%s", strings.Join(lines, "\n"))
}

func quoted(s string) string { return fmt.Sprintf("%.80q", s) }

// unknown is the error for a name that is not among the known ones.
func unknown(kind, name string, known []string) error {
	if len(known) == 0 {
		return run.Invalidf("unknown %s %s: add it to the workspace's %ss", kind, quoted(name), kind)
	}
	known = known[:min(len(known), MaxSkills)]
	short := func(s string) string { return folded(run.Headline(s, 80)) }
	written := short(name)
	typos := func(other string) int { return levenshtein.ComputeDistance(written, short(other)) }
	// Swapped letters count as two typos, so a tie goes to the name that is as long as the written one.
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
