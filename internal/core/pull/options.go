package pull

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The limits of a pull request that is given none, and the highest that it may be given.
const (
	DefaultBudgetCents = 2000
	DefaultMaxRounds   = 10
	maxBudgetCents     = 1_000_000_000
	maxRounds          = 1000
	// MaxTitle is the length of the longest title, in characters. Every forge takes that much.
	MaxTitle = 200
)

// MergeOff turns merging off again.
const MergeOff = "off"

// Terms say how far a pull request's workflow may go by itself.
type Terms struct {
	BudgetCents int64 `json:"budgetCents,omitempty"`
	MaxRounds   int   `json:"maxRounds,omitempty"`
	// Merge is merge, squash or rebase. If it is empty, merging is left to people.
	Merge string `json:"merge,omitempty"`
}

// Or fills in what t leaves open from earlier terms, and else from the defaults.
func (t Terms) Or(earlier Terms) Terms {
	t.BudgetCents = cmp.Or(t.BudgetCents, earlier.BudgetCents, DefaultBudgetCents)
	t.MaxRounds = cmp.Or(t.MaxRounds, earlier.MaxRounds, DefaultMaxRounds)
	t.Merge = cmp.Or(t.Merge, earlier.Merge)
	if t.Merge == MergeOff {
		t.Merge = ""
	}
	return t
}

// Validate checks terms that a user has asked for.
func (t Terms) Validate(userID string) error {
	switch {
	case t.BudgetCents < 0 || t.BudgetCents > maxBudgetCents:
		return run.Invalidf("a budget of %d cents is out of range: choose up to $10,000,000", t.BudgetCents)
	case t.MaxRounds < 0 || t.MaxRounds > maxRounds:
		return run.Invalidf("%d rounds is out of range: choose from 1 to %d", t.MaxRounds, maxRounds)
	case !slices.Contains([]string{"", MergeOff, "merge", "squash", "rebase"}, t.Merge):
		return run.Invalidf("unknown way to merge %q: choose merge, squash, rebase or off", run.Headline(t.Merge, 40))
	case t.Merge != "" && t.Merge != MergeOff && userID != run.Owner:
		return run.Invalidf("only the server's owner may turn merging on: leave that out, and merge on the forge")
	}
	return nil
}

// Options are what a person chooses for a pull request.
type Options struct {
	// Repo names the worktree, if the run changed several.
	Repo  string `json:"repo,omitempty"`
	Title string `json:"title,omitempty"`
	// Base is the branch to merge into. The default is the one that the space started from if the forge has it, or else the repo's default branch.
	Base  string `json:"base,omitempty"`
	Draft bool   `json:"draft,omitempty"`
	// Force pushes work that did not deliver, or that builds on commits which the base branch lacks.
	Force bool `json:"force,omitempty"`
	Terms
}

// Validate checks options that a user has asked for.
func (o Options) Validate(userID string) error {
	if o.Title != run.Headline(o.Title, MaxTitle) {
		return run.Invalidf("a title must be one trimmed line of at most %d characters: shorten it", MaxTitle)
	}
	if o.Base != "" && !IsBranchName(o.Base) {
		return run.Invalidf("%q cannot be a branch's name: name the base as in main", run.Headline(o.Base, 60))
	}
	return o.Terms.Validate(userID)
}

// notInBranchName matches what git forbids in the name of a branch.
var notInBranchName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|[/.]$|^[-/]`)

// IsBranchName reports whether git takes a text as a branch's name.
func IsBranchName(name string) bool {
	return name != "" && len(name) <= 255 && !notInBranchName.MatchString(name)
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// BranchName returns the name of a pull request's own branch. The id keeps it apart from every other.
func BranchName(spaceName, id string) string {
	slug := notInSlug.ReplaceAllString(strings.ToLower(spaceName), "-")
	return "dispatch/" + strings.TrimLeft(strings.TrimRight(slug[:min(len(slug), 40)], "-")+"-", "-") + run.ShortID(id)
}
