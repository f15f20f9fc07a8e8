package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/shell"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// spaceOptions holds the flags that say which space, repos and agent to work with. The commands run, send, chat,
// `space new` and `ticket new` share them.
type spaceOptions struct {
	// request receives the flags that need no conversion.
	request        run.Request
	models         []run.Model
	repos          []string
	includeChanges bool
	continueLast   bool
	carry          []string
	setup          string
	acp            string
	issue          string
	pullRequest    string

	// checkouts are the local repos among those named. resolveSources fills it in.
	checkouts []userrepo.Checkout
	// folder is where the user stands in the first repo, as a path from its top. It is empty at the top.
	folder string
	// startsFromHead is set by resolveSpace when a new space will start from the checkouts' HEADs, and so without
	// their uncommitted changes.
	startsFromHead bool
}

// addFlags adds the flags that choose the repos and the agent.
func (o *spaceOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&o.repos, "repo", "C", nil,
		"a checkout's `folder`, a git URL or a linked repo's name; repeat it for several (default: the current checkout, else all linked repos)")
	flags.StringVar(&o.request.Ref, "ref", "", "the `branch`, tag or commit to start from (default: the checkout's HEAD)")
	flags.StringVar(&o.pullRequest, "pr", "", "review this pull request, by `number` or URL; with --mode chat, work on its branch")
	flags.BoolVar(&o.includeChanges, "include-changes", false, "carry over the checkout's uncommitted changes")
	flags.StringSliceVar(&o.carry, "carry", nil, "ignored files or `folders` of the checkout to copy too, such as node_modules")
	flags.StringVar(&o.setup, "setup", "", "a `command` that prepares a new worktree, such as \"npm ci\"")
	flags.StringVar(&o.request.Agent, "agent", "", "the agent's `name` (default: whom the message mentions, else the space's)")
	flags.StringVar((*string)(&o.request.Adapter), "adapter", "", "the `kind` of agent program: builtin (Dispatch's own), claude (Claude Code) or acp")
	flags.StringVar(&o.acp, "acp", "", "the ACP agent: claude, opencode, gemini, codex or a `command` line")
	flags.Func("model", "`PROVIDER/MODEL` or a short name, such as sonnet; 'dispatch models' lists them", o.addModel)
	flags.Func("effort", "the `level` of the model's reasoning: none, minimal, low, medium, high, xhigh or max", func(level string) error {
		o.request.Effort = run.Effort(strings.ToLower(level))
		return o.request.Effort.Validate()
	})
	flags.Func("fallback", "a `model`, a cloud or a stored credential to switch to during a rate limit or an outage; repeat it for several", func(text string) error {
		for fallback := range strings.SplitSeq(text, ",") {
			o.request.Fallbacks = append(o.request.Fallbacks, run.Fallback(strings.TrimSpace(fallback)))
		}
		return nil
	})
	flags.StringVar((*string)(&o.request.Mode), "mode", "", "the space's `mode`: chat, which can change files, or plan, review or orchestrate, which cannot")
	cmd.MarkFlagsMutuallyExclusive("ref", "include-changes", "pr")
}

// addModel reads one --model. A second turns the request into one for an attempt set, which only run and fork accept.
func (o *spaceOptions) addModel(name string) error {
	o.models = append(o.models, run.Model(name))
	o.request.Model = run.Model(name)
	if len(o.models) > 1 {
		o.request.Model = ""
		o.request.Models = o.models
	}
	return nil
}

// addExistingSpaceFlags adds the flags that choose a space to continue in.
func (o *spaceOptions) addExistingSpaceFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.request.Space, "space", "", "go on in the space of this `name`, or make it")
	cmd.Flags().BoolVarP(&o.continueLast, "continue", "c", false, "go on in this repo's last space")
	cmd.MarkFlagsMutuallyExclusive("space", "continue")
}

// pullRequestPattern matches "12", "#12" or a pull request's URL. Its groups are the repo's URL and the number.
var pullRequestPattern = regexp.MustCompile(`^(?:#?|(https?://.+?)/(?:pulls?|-/merge_requests)/)(\d{1,9})(?:[/#?].*)?$`)

// parse converts --acp and --pr into the request's fields. It touches neither a repo nor the server.
func (o *spaceOptions) parse() error {
	words, err := shell.Fields(o.acp, nil)
	if err != nil {
		return run.Invalidf("--acp is not a command line: %v", err)
	}
	o.request.Command = words
	if o.pullRequest == "" {
		return nil
	}
	match := pullRequestPattern.FindStringSubmatch(o.pullRequest)
	if match == nil {
		return run.Invalidf("--pr takes a number, or a pull request's URL")
	}
	repoURL, number := match[1], match[2]
	o.request.PullRequest, _ = strconv.Atoi(number) // The pattern allows only up to nine digits.
	if repoURL != "" && len(o.repos) == 0 {
		o.repos = []string{repoURL}
	}
	return nil
}

// issuePattern is pullRequestPattern for an issue.
var issuePattern = regexp.MustCompile(`^(?:#?|(https?://.+?)/(?:-/)?(?:issues|work_items)/)([1-9]\d{0,8})(?:[/#?].*)?$`)

// parseIssue converts --issue into the request's fields.
func (o *spaceOptions) parseIssue() error {
	if o.issue == "" {
		return nil
	}
	match := issuePattern.FindStringSubmatch(o.issue)
	if match == nil {
		return run.Invalidf("--issue takes a number, or an issue's URL")
	}
	repoURL, number := match[1], match[2]
	o.request.Issue, _ = strconv.Atoi(number) // The pattern allows only up to nine digits.
	if repoURL != "" && len(o.repos) > 0 {
		return run.Invalidf("an issue's URL names its repo: leave out -C, or give only the number")
	}
	if repoURL != "" {
		o.repos = []string{repoURL}
	}
	return nil
}

// choosesStart reports whether a flag asks to start from something other than the checkout's HEAD.
func (o *spaceOptions) choosesStart() bool {
	return o.includeChanges || o.request.Ref != "" || o.pullRequest != ""
}

// resolveSpace turns the flags into a request, and starts the server if none is running. If the flags name a space
// that exists, it returns that space too. Otherwise the Space is zero, and the request describes a new one.
//
// The caller should call warnOfUncommittedChanges afterwards. That is a separate step because it is slow, and a run
// should not wait for it.
func (a *app) resolveSpace(ctx context.Context, opts *spaceOptions) (run.Request, run.Space, error) {
	sources, err := opts.resolveSources(ctx, a.api.URL != "")
	if err != nil {
		return run.Request{}, run.Space{}, err
	}
	if err := a.ensureServer(ctx); err != nil {
		return run.Request{}, run.Space{}, err
	}
	space, err := a.findExistingSpace(ctx, opts, sources)
	if err != nil {
		return run.Request{}, run.Space{}, err
	}

	request := opts.request
	request.Workspace = a.workspace
	if space.ID != "" {
		request.Space = space.ID
		// With --continue, -C only says whose last space is meant. Otherwise the server checks that the repos match the space's.
		namesRepos := len(opts.repos) > 0 && !opts.continueLast
		if namesRepos || opts.choosesStart() {
			request.Repos = sources
		}
		return request, space, nil
	}
	request.Repos = sources
	if len(sources) == 0 {
		return request, space, a.requireLinkedRepos(ctx)
	}
	opts.startsFromHead = !opts.choosesStart()
	return request, space, nil
}

// requireLinkedRepos fails unless the workspace has linked repos. Without this check, a user who is in the wrong
// folder would start an agent with no repo at all.
func (a *app) requireLinkedRepos(ctx context.Context) error {
	linked, err := client.Get[[]string](ctx, a.api, a.route("repos"))
	if err != nil {
		return err
	}
	if len(linked) > 0 {
		return nil
	}
	if a.api.URL != "" {
		return run.Invalidf("the workspace has no linked repos, and a server at DISPATCH_URL is not given the current folder: name a repo with -C")
	}
	// The current folder is known to be no checkout. Inspect's error says why.
	_, err = userrepo.Inspect(ctx, ".")
	return fmt.Errorf("%w; or link repos to the workspace with `dispatch apply`", err)
}

// findExistingSpace returns the space that --continue or --space means, or the zero Space if a new one is to be made.
func (a *app) findExistingSpace(ctx context.Context, opts *spaceOptions, sources []run.Source) (run.Space, error) {
	if opts.continueLast {
		return a.findLastSpace(ctx, sources)
	}
	name := opts.request.Space
	if name == "" {
		return run.Space{}, nil
	}
	space, err := client.Get[run.Space](ctx, a.api, a.route("spaces", name))
	// An unknown name makes a new space, but an unknown id is a mistake.
	isID := uuid.Validate(name) == nil
	if refusedWith(err, http.StatusNotFound) && !isID {
		return run.Space{}, nil
	}
	return space, err
}

// findLastSpace returns the most recently used space of the first source, or of the workspace if there are no sources.
func (a *app) findLastSpace(ctx context.Context, sources []run.Source) (run.Space, error) {
	repo := ""
	if len(sources) > 0 {
		repo = sources[0].Location
	}
	spaces, err := a.workSpacesOf(ctx, repo)
	if err != nil {
		return run.Space{}, err
	}
	if len(spaces) == 0 {
		return run.Space{}, run.Invalidf("%s has no space to continue: leave out --continue to start one", cmp.Or(repo, "the workspace"))
	}
	return spaces[0], nil
}

// workSpacesOf lists a repo's spaces, the last used first. It leaves out those of replays, in which nobody works.
func (a *app) workSpacesOf(ctx context.Context, repo string) ([]run.Space, error) {
	spaces, err := client.Get[[]run.Space](ctx, a.api, a.routeWith(url.Values{"repo": {repo}}, "spaces"))
	return slices.DeleteFunc(spaces, func(space run.Space) bool { return space.Origin != nil && space.Origin.Replay }), err
}

// refusedWith reports whether err is a response of the server with the given HTTP status.
func refusedWith(err error, status int) bool {
	refusal, ok := errors.AsType[*client.Refusal](err)
	return ok && refusal.Status == status
}
