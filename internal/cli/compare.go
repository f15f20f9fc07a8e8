package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
	"github.com/spf13/cobra"
)

// compareOptions holds the flags of compare.
type compareOptions struct {
	by                           attempts.Measure
	diff, stat, wait, stop, json bool
}

func (a *app) compareCommand() *cobra.Command {
	var opts compareOptions
	cmd := command("compare [RUN|SPACE...]", "Rank runs by check, cost, time and size, or diff the work of two", func(ctx context.Context, args []string) error {
		return a.compare(ctx, opts, args)
	})
	cmd.Long = "Rank runs by their check, and then by cost, time and size. One run of an attempt set stands for the whole set,\n" +
		"and nothing for this repo's latest set. Any runs can be compared by naming two or more."
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return slices.Concat(a.completeSpaces(cmd.Context()), a.completeRuns(cmd.Context())), cobra.ShellCompDirectiveNoFileComp
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&opts.by), "by", "", "the `measure` that counts first after the check: cost (the default), time or size")
	flags.BoolVar(&opts.diff, "diff", false, "print the patch from the first of two runs to the second, or from a set's best to its second best")
	flags.BoolVar(&opts.stat, "stat", false, "as --diff, with a line for each file")
	flags.BoolVar(&opts.wait, "wait", false, "wait for the runs to end, and exit as run would for the best")
	flags.BoolVar(&opts.stop, "stop", false, "first stop those of a set's runs that are still at work")
	flags.BoolVar(&opts.json, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("json", "diff")
	cmd.MarkFlagsMutuallyExclusive("json", "stat")
	return cmd
}

func (a *app) compare(ctx context.Context, opts compareOptions, names []string) error {
	opts.diff = opts.diff || opts.stat
	if opts.diff && len(names) > 2 {
		return run.Invalidf("a diff is between two runs: name two, or one of a set for its best two")
	}
	if err := opts.by.Validate(); err != nil {
		return err
	}
	ids, err := a.runsToCompare(ctx, names)
	if err != nil {
		return err
	}
	route := client.Route(url.Values{"with": {strings.Join(ids[1:], ",")}, "by": {string(opts.by)}}, "runs", ids[0], "ranking")
	ranking, err := client.Get[attempts.Ranking](ctx, a.api, route)
	if err != nil {
		return err
	}

	if opts.stop {
		if ranking.Set == nil {
			return run.Invalidf("--stop is for an attempt set: name one of its runs alone, or use `%s stop`", a.program)
		}
		if err := a.stopAttempts(ctx, ranking.Set.ID); err != nil {
			return err
		}
	}
	if opts.wait || opts.stop {
		if ranking, err = a.awaitRanking(ctx, route, ranking); err != nil {
			return err
		}
	}

	switch {
	case opts.diff:
		err = a.printDiffBetween(ctx, ids, ranking, opts.stat)
	case opts.json:
		err = printJSON(a, ranking)
	default:
		a.printRanking(ranking)
	}
	if err == nil && opts.wait {
		return exitStatusOf(ranking.Entries[0].Run)
	}
	return err
}

// runsToCompare returns the ids of the named runs or, for no names, that of a run of this repo's latest attempt set.
// Outside a repo, and with a server elsewhere, it is the workspace's latest.
func (a *app) runsToCompare(ctx context.Context, names []string) ([]string, error) {
	a.api.AwaitStart(ctx)
	var ids []string
	for _, name := range names {
		if name == "" {
			return nil, run.Invalidf("one of the runs has an empty name: give its id, or its space")
		}
		id, err := a.runIDOf(ctx, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	if len(ids) > 0 {
		return ids, nil
	}

	var repo string
	if checkout, err := userrepo.Inspect(ctx, "."); err == nil && a.api.URL == "" {
		repo = checkout.Root
	}
	sets, err := client.Get[[]attempts.Ranking](ctx, a.api, a.routeWith(url.Values{"repo": {repo}, "limit": {"1"}}, "attempts"))
	if err != nil {
		return nil, err
	}
	if len(sets) == 0 {
		return nil, run.Invalidf("%s has had no attempt set: name the runs to compare, or start one with `%s run --attempts 3`", cmp.Or(repo, "the workspace"), a.program)
	}
	return sets[0].Set.RunIDs[:1], nil
}

func (a *app) stopAttempts(ctx context.Context, setID string) error {
	_, err := client.Post[attempts.Ranking](ctx, a.api, client.Route(nil, "attempts", setID, "stop"), struct{}{})
	return err
}

// awaitRanking returns the ranking at a route once all its runs have ended.
func (a *app) awaitRanking(ctx context.Context, route string, ranking attempts.Ranking) (attempts.Ranking, error) {
	for !ranking.Done {
		for _, entry := range ranking.Entries {
			if _, err := a.api.Result(ctx, entry.Run.ID, a.warnServerAway); err != nil {
				return ranking, err
			}
		}
		var err error
		if ranking, err = a.rankingPatiently(ctx, route); err != nil {
			return ranking, err
		}
	}
	return ranking, nil
}

// rankingPatiently reads the ranking at a route, and outlasts a restart of the server.
func (a *app) rankingPatiently(ctx context.Context, route string) (ranking attempts.Ranking, err error) {
	err = client.Patiently(ctx, a.warnServerAway, func() (err error) {
		ranking, err = client.Get[attempts.Ranking](ctx, a.api, route)
		return err
	})
	return ranking, err
}

// printDiffBetween prints the patch between the two runs that were named, or else between the best two of a ranking.
func (a *app) printDiffBetween(ctx context.Context, ids []string, ranking attempts.Ranking, stat bool) error {
	if len(ids) != 2 {
		if len(ranking.Entries) < 2 {
			return run.Invalidf("run %s has no other to be compared with: name a second", run.ShortID(ranking.Entries[0].Run.ID))
		}
		ids = []string{ranking.Entries[0].Run.ID, ranking.Entries[1].Run.ID}
		if !ranking.Done {
			return run.Invalidf("not all the runs have ended, so the best two are not known: add --wait, or name two that have")
		}
		a.hintf("From the best, %s, to the second best, %s:", run.ShortID(ids[0]), run.ShortID(ids[1]))
	}
	return a.printPatch(ctx, client.Route(url.Values{"stat": {strconv.FormatBool(stat)}}, "runs", ids[0], "diff-to", ids[1]))
}

// printRanking prints a ranking as a table, and then what it cost and what to do next. A narrow terminal goes without the spaces.
func (a *app) printRanking(ranking attempts.Ranking) {
	const wideScreen, narrowModelWidth = 120, 18
	rows := [][]string{{"#", "RUN", "MODEL", "OUTCOME", "CHECK", "COST", "TIME", "SIZE", "SPACE"}}
	for _, entry := range ranking.Entries {
		model := entry.Run.Model.Name()
		if a.stdout.width < wideScreen {
			model = run.Headline(model, narrowModelWidth)
		}
		rows = append(rows, []string{
			strconv.Itoa(entry.Rank), run.ShortID(entry.Run.ID), model, entry.Outcome, cmp.Or(entry.Check, "-"),
			formatCost(run.Usage{CostMicros: entry.CostMicros, Estimated: entry.CostEstimated}),
			formatTimeAtWork(entry), formatSize(entry), entry.Run.SpaceName,
		})
	}
	if a.stdout.width < wideScreen {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	a.stdout.table(rows)

	spent := run.Dollars(ranking.SpentMicros)
	if ranking.BudgetMicros > 0 {
		spent += " of their " + run.Dollars(ranking.BudgetMicros)
	}
	a.hintf("Together they have spent %s.", spent)
	a.suggestAfterRanking(ranking)
}

func (a *app) suggestAfterRanking(ranking attempts.Ranking) {
	best := ranking.Entries[0]
	id := run.ShortID(best.Run.ID)
	switch {
	case ranking.Set == nil && len(ranking.Entries) == 1:
		a.notef("Run %s is in no attempt set: name another run to compare it with.", id)
	case !ranking.Done:
		a.notef("Not all have ended, so the order may change. --wait waits for them.")
	case !best.Run.Delivered:
		a.notef("None has delivered. `%s show %s` says why the first did not.", a.program, id)
	case best.FilesChanged == 0:
		a.notef("Next: %s show %s", a.program, id)
	default:
		a.notef("Next: %[1]s diff %[2]s, then %[1]s land %[2]s", a.program, id)
	}
}

func formatTimeAtWork(entry attempts.Entry) string {
	atWork := time.Duration(entry.Millis) * time.Millisecond
	if atWork >= time.Minute {
		return atWork.Round(time.Second).String()
	}
	return atWork.Round(100 * time.Millisecond).String()
}

// formatSize returns the lines that an entry's work adds and removes, or a dash while it has saved none.
func formatSize(entry attempts.Entry) string {
	switch {
	case entry.FilesChanged > 0:
		return fmt.Sprintf("+%d −%d", entry.Insertions, entry.Deletions)
	case entry.Run.Closed():
		return "none"
	}
	return "-"
}
