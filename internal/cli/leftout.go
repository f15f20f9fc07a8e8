package cli

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// maxLeftOutLines is how many omissions a command names in passing. `dispatch show` has the whole list.
const maxLeftOutLines = 10

// warnLeftOut names what a run's saved work lacks.
func (a *app) warnLeftOut(runID string, works []run.Work) {
	lines := run.LeftOutLines(works, maxLeftOutLines)
	if len(lines) == 0 {
		return
	}
	a.err.line(yellow, "Left out of the saved work:\n  %s", strings.Join(lines, "\n  "))
	a.err.line(plain, "It stays in the space's worktree. `%s fetch %s --file PATH` prints such a file.", a.name, run.ShortID(runID))
}

// leftOutCount is the part of a run's closing line that counts its omissions, or "".
func leftOutCount(works []run.Work) string {
	total := 0
	for _, work := range works {
		total += work.LeftOut.Count()
	}
	if total == 0 {
		return ""
	}
	return ", " + plural(total, "item") + " left out"
}

// fetchLeftOut prints a file that the saved work names as left out. With several repos that name it, only must choose.
func (a *app) fetchLeftOut(ctx context.Context, saved savedWork, only, path string) error {
	repos := slices.DeleteFunc(slices.Clone(saved.Repos), func(work run.Work) bool {
		if only != "" {
			return work.Name != only
		}
		return !work.LeftOut.MayHave(path)
	})
	if len(repos) == 0 {
		return run.Invalidf("run %[2]s did not leave out %[3]q: `%[1]s show %[2]s` lists what it did", a.name, run.ShortID(saved.ID), path)
	}
	if len(repos) > 1 {
		return run.Invalidf("%d repos may have left out %q: choose one with --only", len(repos), path)
	}
	route := saved.route("left-out", url.Values{"repo": {repos[0].Name}, "path": {path}})
	if _, isTerminal := terminal(a.Out); isTerminal {
		return run.Invalidf("the file may be large, binary or secret: send it to a file, as in `%s fetch %s --file PATH > FILE`", a.name, run.ShortID(saved.ID))
	}
	return a.api.Download(ctx, route, a.Out)
}

// mentionUpstream says so if a fetched branch has commits that the diff does not show, and that the repo had on no branch.
func (a *app) mentionUpstream(unseen int, branch string) {
	if unseen > 0 {
		a.err.line(yellow, "%s also has %s that the agent fetched from origin and your repo lacked. `%s diff` does not show them: `git log %[1]s` does.",
			branch, plural(unseen, "commit"), a.name)
	}
}
