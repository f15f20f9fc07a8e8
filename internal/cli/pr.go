package cli

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) prCommand() *cobra.Command {
	var request api.NewPullRequest
	var asJSON bool
	cmd := command("pr [RUN]", "Open a pull request for a run's work, and follow it through CI and review", func(ctx context.Context, args []string) error {
		request.Run = args[0]
		request.Caller = a.caller()
		opened, err := client.Post[pull.PullRequest](ctx, a.api, "pull-requests", request)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(a, opened)
		}
		return a.reportPullRequest(opened)
	})
	cmd.Long = "Push a run's work to a branch of its own, open the pull request, and print its URL. Until that is merged or closed, the agent is\n" +
		"woken for failed CI, reviews and conflicts. Running this again pushes the space's newer work. For a run that reviewed a\n" +
		"pull request, it posts the findings as one review."
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&request.Title, "title", "", "the pull request's `title` (default: that of the issue, or the task)")
	flags.StringVar(&request.Base, "base", "", "the `branch` to merge into (default: the one that the space started on, else the repo's default)")
	flags.BoolVar(&request.Draft, "draft", false, "open it as a draft")
	flags.StringVar(&request.Repo, "only", "", "of several repos, just the one of this `name`")
	flags.BoolVar(&request.Force, "force", false, "publish work that did not deliver, or that builds on commits which the base lacks")
	addTermsFlags(cmd, &request.Terms)
	flags.BoolVar(&asJSON, "json", false, "print JSON")

	list := tablePrinter(a, "No pull requests.", []string{"ID", "PR", "STATE", "ROUNDS", "SPENT", "TITLE"}, pullRequestRow)
	cmd.AddCommand(
		queryCommand(a, "ls", "List the pull requests, with their state, rounds and spend", a.collectionRoute("pull-requests"), list),
		queryCommand(a, "show PR", "Print a pull request's state; PR is its number, its space or its id", a.recordRoute("pull-requests"), a.printPullRequest),
		a.prResumeCommand(),
		command("stop PR", "Stop looking after a pull request, which stays open", a.stopPullRequest),
	)
	return cmd
}

// addTermsFlags adds the flags that say how far a pull request's workflow may go.
func addTermsFlags(cmd *cobra.Command, terms *pull.Terms) {
	flags := cmd.Flags()
	flags.Func("budget", "the `dollars` that all of a pull request's rounds may cost (default 20)", func(text string) (err error) {
		dollars, err := strconv.ParseFloat(text, 64)
		if err != nil || dollars == 0 {
			return run.Invalidf("give a number of dollars above 0, such as 2.50")
		}
		terms.BudgetCents, err = run.Cents(dollars)
		return err
	})
	flags.Func("rounds", "the `number` of times that the agent may be woken for it (default 10)", func(text string) (err error) {
		if terms.MaxRounds, err = strconv.Atoi(text); err != nil || terms.MaxRounds < 1 {
			return run.Invalidf("give a whole number above 0")
		}
		return nil
	})
	flags.StringVar(&terms.Merge, "merge", "", "merge it once it is green and approved, in this `way`: merge, squash, rebase or off (default off)")
}

// reportPullRequest prints the URL of a pull request that has been asked for, and what follows.
func (a *app) reportPullRequest(opened pull.PullRequest) error {
	// A round that has begun since the push gives a reason.
	if opened.Status == pull.Working && opened.PushedRunID != opened.RunID && opened.Reason == "" {
		a.warnf("The work has not reached the forge yet, and the server keeps trying: `%s pr show %s`. %s", a.program, run.ShortID(opened.ID), opened.Problem)
		return exitFailed
	}
	a.resultf("%s", opened.URL)
	if opened.Status.Ended() {
		a.notef("%s", opened.Reason)
		return nil
	}
	a.notef("The agent is woken for failed CI, reviews and conflicts, for up to %s and %s. `%s pr show %d` says how it stands.",
		plural(opened.MaxRounds, "round"), formatCents(opened.BudgetCents), a.program, opened.Number)
	return nil
}

func (a *app) prResumeCommand() *cobra.Command {
	var terms api.PullRequestTerms
	cmd := command("resume PR", "Resume a pull request that is stuck or stopped, and approve what it waits for", func(ctx context.Context, args []string) error {
		terms.Caller = a.caller()
		resumed, err := client.Post[pull.PullRequest](ctx, a.api, a.route("pull-requests", args[0], "resume"), terms)
		if err != nil {
			return err
		}
		a.notef("It goes on, with %s spent and %d of %s used.", formatSpend(resumed.SpentMicros, resumed.BudgetCents), resumed.Rounds, plural(resumed.MaxRounds, "round"))
		return nil
	})
	addTermsFlags(cmd, &terms.Terms)
	return cmd
}

func (a *app) stopPullRequest(ctx context.Context, args []string) error {
	stopped, err := client.Post[pull.PullRequest](ctx, a.api, a.route("pull-requests", args[0], "stop"), struct{}{})
	if err != nil {
		return err
	}
	a.notef("Dispatch leaves it alone from now on. `%s pr resume %s` takes it up again.", a.program, run.ShortID(stopped.ID))
	return nil
}

func pullRequestRow(p pull.PullRequest) []string {
	name := path.Base(p.Repo)
	switch {
	case p.Review:
		name = fmt.Sprintf("review of %s#%d", name, p.Number)
	case p.Number != 0:
		name = fmt.Sprintf("%s#%d", name, p.Number)
	case p.Issue != 0:
		name = fmt.Sprintf("for %s#%d", name, p.Issue)
	}
	return []string{run.ShortID(p.ID), name, string(p.Status), fmt.Sprintf("%d/%d", p.Rounds, p.MaxRounds), run.Dollars(p.SpentMicros), p.Title}
}

func (a *app) printPullRequest(p pull.PullRequest) {
	issue, next := "", ""
	if p.Issue != 0 {
		issue = fmt.Sprint("#", p.Issue)
	}
	if p.Status == pull.Stuck || p.Status == pull.Stopped {
		next = fmt.Sprintf("%s pr resume %s, with --budget or --rounds for more of those", a.program, run.ShortID(p.ID))
	}
	a.printFields([]field{
		{"Title", p.Title},
		{"URL", p.URL},
		{"State", string(p.Status)},
		{"Reason", p.Reason},
		{"Problem", p.Problem},
		{"Repo", p.Repo},
		{"Issue", issue},
		{"Branch", commaList(p.Branch, labelled("into", p.Base), labelled("at", p.Head[:min(len(p.Head), 10)]))},
		{"Rounds", fmt.Sprintf("%d of %d", p.Rounds, p.MaxRounds)},
		{"Spent", formatSpend(p.SpentMicros, p.BudgetCents)},
		{"Merge", cmp.Or(p.Merge, "by a person")},
		{"Space", p.SpaceName},
		{"Last run", run.ShortID(p.RunID)},
		{"Workflow", p.WorkflowID},
		{"Next", next},
	})
}
