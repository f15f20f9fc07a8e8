package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/shell"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// placing is the flags that say where work happens, and who does it.
type placing struct {
	request                 run.Request
	repos                   []string
	includeChanges, carryOn bool
	carry                   []string
	setup                   string
	acp, pull               string
	// checkouts are the local ones among the repos, once they have been looked at.
	checkouts []worktree.Checkout
	// fromHead is true once a new space is to start from their HEADs.
	fromHead bool
}

func (p *placing) flags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVarP(&p.repos, "repo", "C", nil, "a checkout's `folder`, a git URL or a linked repo's name; repeat it for several (default: the current checkout, else all linked repos)")
	f.StringVar(&p.request.Ref, "ref", "", "the branch, tag or commit to start from (default: the checkout's HEAD)")
	f.StringVar(&p.pull, "pr", "", "review this pull request, by `number` or URL")
	f.BoolVar(&p.includeChanges, "include-changes", false, "carry over the checkout's uncommitted changes")
	f.StringSliceVar(&p.carry, "carry", nil, "ignored `folders` of the checkout to copy too, such as node_modules")
	f.StringVar(&p.setup, "setup", "", "a `command` that prepares a new worktree, such as \"npm ci\"")
	f.StringVar(&p.request.Agent, "agent", "", "the agent's `name` (default: whom the message mentions, else the space's)")
	f.StringVar((*string)(&p.request.Adapter), "adapter", "", "builtin, claude or acp")
	f.StringVar(&p.acp, "acp", "", "the ACP agent: claude, opencode, gemini, codex or a `command` line")
	f.StringVar((*string)(&p.request.Model), "model", "", "`PROVIDER/MODEL`, such as anthropic/claude-sonnet-5-5")
	f.StringVar((*string)(&p.request.Mode), "mode", "", "chat, plan, review or orchestrate")
	cmd.MarkFlagsMutuallyExclusive("ref", "include-changes", "pr")
}

func (p *placing) spaceFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.request.Space, "space", "", "go on in the space of this `name`, or make it")
	cmd.Flags().BoolVarP(&p.carryOn, "continue", "c", false, "go on in this repo's last space")
	cmd.MarkFlagsMutuallyExclusive("space", "continue")
}

var pullPattern = regexp.MustCompile(`^(?:#?|(https?://.+)/pull/)(\d{1,9})(?:[/#?].*)?$`)

// parse converts the flags that need it. It touches neither a repo nor the server.
func (p *placing) parse() (err error) {
	if p.request.Command, err = shell.Fields(p.acp, nil); err != nil {
		return run.Invalidf("--acp is not a command line: %v", err)
	}
	if p.pull == "" {
		return nil
	}
	match := pullPattern.FindStringSubmatch(p.pull)
	if match == nil {
		return run.Invalidf("--pr takes a number, or a URL that ends in /pull/NUMBER")
	}
	if p.request.PullRequest, _ = strconv.Atoi(match[2]); match[1] != "" && len(p.repos) == 0 {
		p.repos = []string{match[1]}
	}
	return nil
}

// place starts the server if need be, and returns the request for an existing space, which it also returns, or for a new one.
func (a *app) place(ctx context.Context, p *placing) (run.Request, run.Space, error) {
	defer a.warnOfChanges(ctx, p)
	return a.placeQuietly(ctx, p)
}

// placeQuietly is place for a caller that calls warnOfChanges later, so that its run does not wait for that.
func (a *app) placeQuietly(ctx context.Context, p *placing) (request run.Request, space run.Space, err error) {
	request = p.request
	request.Workspace = a.workspace
	sources, err := p.sources(ctx, a.api.URL != "")
	if err != nil {
		return request, space, err
	}
	if err := a.up(ctx); err != nil {
		return request, space, err
	}
	if space, err = a.findSpace(ctx, p, sources); err != nil {
		return request, space, err
	}
	if space.ID != "" {
		if request.Space = space.ID; (len(p.repos) > 0 && !p.carryOn) || p.includeChanges || request.Ref != "" || p.pull != "" {
			request.Repos = sources // the server checks them against the space's
		}
		return request, space, nil
	}
	if request.Repos = sources; len(sources) == 0 {
		return request, space, a.requireLinkedRepos(ctx)
	}
	p.fromHead = !p.includeChanges && request.Ref == "" && p.pull == ""
	return request, space, nil
}

// requireLinkedRepos keeps an agent from starting with no repo just because the user is in the wrong folder.
func (a *app) requireLinkedRepos(ctx context.Context) error {
	linked, err := client.Get[[]string](ctx, a.api, a.route("repos"))
	if err != nil || len(linked) > 0 {
		return err
	}
	if a.api.URL != "" {
		return run.Invalidf("the workspace has no linked repos, and a server at DISPATCH_URL is not given the current folder: name a repo with -C")
	}
	_, err = worktree.Inspect(ctx, ".")
	return fmt.Errorf("%w; or link repos to the workspace with `dispatch apply`", err)
}

// findSpace returns the space to go on in, or the zero Space for a new one.
func (a *app) findSpace(ctx context.Context, p *placing, sources []run.Source) (space run.Space, err error) {
	switch {
	case p.carryOn:
		repo := ""
		if len(sources) > 0 {
			repo = sources[0].Location
		}
		spaces, err := client.Get[[]run.Space](ctx, a.api, a.routeWith(url.Values{"repo": {repo}}, "spaces"))
		if err != nil || len(spaces) == 0 {
			return space, cmp.Or(err, run.Invalidf("%s has no space to continue: leave out --continue to start one", cmp.Or(repo, "the workspace")))
		}
		return spaces[0], nil
	case p.request.Space != "":
		space, err = client.Get[run.Space](ctx, a.api, a.route("spaces", p.request.Space))
		isID := uuid.Validate(p.request.Space) == nil // which never names a new space
		if refusal, ok := errors.AsType[*client.Refusal](err); ok && refusal.Status == http.StatusNotFound && !isID {
			err = nil
		}
	}
	return space, err
}
