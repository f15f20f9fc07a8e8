package cli

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/spf13/cobra"
)

type trustOptions struct {
	repo                      spaceOptions
	yes, dryRun, revoke, json bool
}

func (a *app) trustCommand() *cobra.Command {
	var opts trustOptions
	cmd := command("trust", "Show and accept what a repo's settings ask for beyond the sandbox", func(ctx context.Context, _ []string) error {
		repos, err := a.repoLocations(ctx, &opts.repo)
		if err != nil {
			return err
		}
		for _, repo := range repos {
			if err := a.trust(ctx, repo, opts); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Long = "Show the hosts, ports, secrets, remote MCP servers and higher limits that a repo's .dispatch.yaml and .mcp.json ask for, and accept them.\n" +
		"Whatever changes later needs accepting again. At a terminal you are asked first."
	flags := cmd.Flags()
	flags.StringArrayVarP(&opts.repo.repos, "repo", "C", nil, "a checkout's `folder`, a git URL or a linked repo's name (default: the current checkout, else all linked repos)")
	flags.StringVar(&opts.repo.request.Ref, "ref", "", "the `branch`, tag or commit to read (default: the checkout as it is)")
	flags.BoolVarP(&opts.yes, "yes", "y", false, "accept without being asked")
	flags.BoolVar(&opts.dryRun, "dry-run", false, "only show what the repo asks for")
	flags.BoolVar(&opts.json, "json", false, "as --dry-run, in JSON")
	flags.BoolVar(&opts.revoke, "revoke", false, "take back all that is accepted for the repo")
	cmd.MarkFlagsMutuallyExclusive("yes", "dry-run", "revoke", "json")
	return cmd
}

func (a *app) repoLocations(ctx context.Context, opts *spaceOptions) ([]string, error) {
	request, _, err := a.resolveSpace(ctx, opts)
	if err != nil {
		return nil, err
	}
	if len(request.Repos) == 0 {
		return client.Get[[]string](ctx, a.api, a.route("repos"))
	}
	var repos []string
	for _, source := range request.Repos {
		repos = append(repos, source.Location)
	}
	return repos, nil
}

func (a *app) trust(ctx context.Context, repo string, opts trustOptions) error {
	if opts.revoke {
		return a.revokeTrust(ctx, repo)
	}
	review, err := client.Post[api.TrustReview](ctx, a.api, a.route("trust", "review"), api.TrustQuestion{Repo: repo, Ref: opts.repo.request.Ref})
	if err != nil {
		return err
	}
	if opts.json {
		return printJSON(a, review)
	}
	if len(review.Wanted) == 0 {
		a.notef("%s asks for nothing beyond the sandbox.", review.Location)
		return nil
	}

	a.resultf("%s asks to:", review.Location)
	pending := environment.Trust{Location: review.Location}
	for _, wanted := range review.Wanted {
		if wanted.Accepted {
			a.stdout.line(dim, "  %s (accepted)", wanted.Text)
			continue
		}
		a.resultf("  %s", wanted.Text)
		pending.Accepted = append(pending.Accepted, wanted.Grant)
	}
	switch {
	case len(pending.Accepted) == 0 || opts.dryRun:
		return nil
	case a.interactive() && !opts.yes && !a.confirm("Accept these, for every run on this repo in the workspace?"):
		a.notef("Nothing was accepted.")
		return exitFailed
	}
	if _, err := client.Post[environment.Trust](ctx, a.api, a.route("trust"), pending); err != nil {
		return err
	}
	a.notef("Accepted. `%s trust --revoke` takes it back.", a.program)
	return nil
}

func (a *app) revokeTrust(ctx context.Context, repo string) error {
	had, err := client.Delete[bool](ctx, a.api, a.routeWith(url.Values{"repo": {repo}}, "trust"))
	switch {
	case err != nil:
		return err
	case had:
		a.notef("Nothing is accepted for %s any more. Runs that are under way keep what they have.", repo)
	default:
		a.notef("Nothing was accepted for %s.", repo)
	}
	return nil
}

// confirm asks the person at the terminal a question. Anything but yes means no.
func (a *app) confirm(question string) bool {
	a.stderr.write(bold, question+" [y/N] ")
	var answer string
	_, _ = fmt.Fscanln(a.In, &answer) // An empty line, or the end of the input, leaves no answer.
	a.stderr.midLine = false
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
