package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/shell"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

type runOptions struct {
	watching
	request                 run.Request
	repos                   []string
	includeChanges, carryOn bool
	acp, schemaFile         string
	dollars                 float64
}

func (a *app) runCommand() *cobra.Command {
	var o runOptions
	cmd := command("run PROMPT...", "Give an agent a task, and watch it work", func(ctx context.Context, args []string) error { return a.run(ctx, o, args) })
	cmd.Long = "Give an agent a task in its own copy of your repo, and watch it work. A PROMPT of - is read from standard input.\n\n" +
		"Exit status: 0 delivered, 1 failed, 2 bad usage, 3 completed but not delivered."
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVarP(&o.repos, "repo", "C", nil, "a checkout's `folder`, or a git URL; repeat it for several (default: the current folder)")
	f.StringVar(&o.request.Ref, "ref", "", "the branch, tag or commit to start from (default: the checkout's HEAD)")
	f.BoolVar(&o.includeChanges, "include-changes", false, "carry over the checkout's uncommitted changes")
	f.StringVar(&o.request.Space, "space", "", "go on in the space of this `name`, or make it")
	f.BoolVarP(&o.carryOn, "continue", "c", false, "go on in this repo's last space")
	f.StringVar(&o.request.Agent, "agent", "", "the agent's `name`")
	f.StringVar((*string)(&o.request.Adapter), "adapter", "", "builtin, claude or acp")
	f.StringVar(&o.acp, "acp", "", "the ACP agent: claude, opencode, gemini, codex or a `command` line")
	f.StringVar((*string)(&o.request.Model), "model", "", "`PROVIDER/MODEL`, such as anthropic/claude-sonnet-5-5")
	f.StringVar((*string)(&o.request.Mode), "mode", "", "chat, plan, review or orchestrate")
	f.Var(duration{&o.request.Silence}, "silence", "end the run after this long with no output (default: 15m, or the mode's)")
	f.Float64Var(&o.dollars, "budget", 0, "end the run once it has spent this many `dollars`")
	f.StringVar(&o.request.Approvals, "approvals", "", "wait, to keep approvals open for an hour even if nobody is attached")
	f.StringVar(&o.schemaFile, "output-schema", "", "a JSON Schema `file`: the agent must hand over a result that matches")
	o.flags(cmd)
	cmd.MarkFlagsMutuallyExclusive("space", "continue")
	cmd.MarkFlagsMutuallyExclusive("ref", "include-changes")
	return cmd
}

func (a *app) run(ctx context.Context, o runOptions, args []string) (err error) {
	if o.request.Prompt, err = a.text(args); err != nil {
		return err
	}
	request, err := o.complete()
	if err != nil {
		return err
	}
	request.Workspace = a.workspace
	// The current folder need not be a repo when the space that is named has its own.
	checkouts, sources, sourceErr := o.sources(ctx)
	if sourceErr != nil && (request.Space == "" || len(o.repos) > 0) {
		return sourceErr
	}
	if err := a.up(ctx); err != nil {
		return err
	}
	space, err := a.findSpace(ctx, o, sources)
	switch {
	case err != nil:
		return err
	case space.ID == "" && sourceErr != nil:
		return fmt.Errorf("there is no space %q yet, and a new one needs a repo: %w", request.Space, sourceErr)
	case space.ID == "":
		request.Repos = sources
		a.mentionChanges(o, checkouts)
	default:
		request.Space = space.ID
		if (len(o.repos) > 0 && !o.carryOn) || o.includeChanges || request.Ref != "" {
			request.Repos = sources // the server checks them against the space's
		}
	}
	submission := api.Submission{Request: request, Caller: a.attending(o.watching)}
	submission.CoAuthor = gitUser(ctx, checkouts)
	accepted, err := client.Post[run.Log](ctx, a.api, "runs", submission)
	if err != nil {
		return err
	}
	return a.watch(ctx, accepted, o.watching)
}

// complete returns the request with the flags that need converting, once it is valid.
func (o runOptions) complete() (request run.Request, err error) {
	request = o.request
	if request.Command, err = shell.Fields(o.acp, nil); err != nil {
		return request, run.Invalidf("--acp is not a command line: %v", err)
	}
	if request.BudgetCents = int64(math.Round(o.dollars * 100)); o.dollars != 0 && !(o.dollars >= 0.01 && o.dollars <= 1e7) {
		return request, run.Invalidf("--budget must be from 0.01 to 10000000 dollars")
	}
	if o.schemaFile != "" {
		schema, err := os.ReadFile(o.schemaFile)
		if err == nil {
			err = json.Unmarshal(bytes.TrimPrefix(schema, []byte(utf8BOM)), &request.OutputSchema)
		}
		if err != nil {
			return request, run.Invalidf("--output-schema must name a JSON file: %s: %v", o.schemaFile, err)
		}
	}
	return request, request.Validate()
}

func (o runOptions) sources(ctx context.Context) (checkouts []worktree.Checkout, sources []run.Source, err error) {
	locations := o.repos
	if len(locations) == 0 {
		locations = []string{"."}
	}
	for _, location := range locations {
		if _, err := os.Stat(location); err != nil && strings.Contains(location, ":") {
			sources = append(sources, run.Source{Location: location, IncludeChanges: o.includeChanges})
			continue
		}
		checkout, err := worktree.Inspect(ctx, location)
		if err != nil {
			return nil, nil, err
		}
		checkouts = append(checkouts, checkout)
		sources = append(sources, run.Source{Location: checkout.Root, Ref: cmp.Or(o.request.Ref, "HEAD"), IncludeChanges: o.includeChanges})
	}
	return checkouts, sources, nil
}

// findSpace returns the space to go on in, or the zero Space for a new one.
func (a *app) findSpace(ctx context.Context, o runOptions, sources []run.Source) (space run.Space, err error) {
	switch {
	case o.carryOn:
		spaces, err := client.Get[[]run.Space](ctx, a.api, client.Route(url.Values{"workspace": {a.workspace}, "repo": {sources[0].Location}}, "spaces"))
		if err != nil || len(spaces) == 0 {
			return space, cmp.Or(err, run.Invalidf("%s has no space to continue: leave out --continue to start one", sources[0].Location))
		}
		return spaces[0], nil
	case o.request.Space != "":
		space, err = client.Get[run.Space](ctx, a.api, a.spaceRoute(o.request.Space))
		if refusal, ok := errors.AsType[*client.Refusal](err); ok && refusal.Status == http.StatusNotFound {
			err = nil
		}
	}
	return space, err
}

func (a *app) mentionChanges(o runOptions, checkouts []worktree.Checkout) {
	for _, checkout := range checkouts {
		if checkout.Dirty && !o.includeChanges && o.request.Ref == "" {
			a.err.line(yellow, "%s has uncommitted changes, which the agent will not see. --include-changes carries them over.", checkout.Root)
		}
	}
}

// gitUser is who git would credit in the first checkout, if it knows.
func gitUser(ctx context.Context, checkouts []worktree.Checkout) *run.GitIdentity {
	setting := func(name string) string {
		cmd := exec.CommandContext(ctx, "git", "config", name)
		if len(checkouts) > 0 {
			cmd.Dir = checkouts[0].Root
		}
		value, _ := cmd.Output()
		return strings.TrimSpace(string(value))
	}
	if id := (run.GitIdentity{Name: setting("user.name"), Email: setting("user.email")}); id.Valid() {
		return &id
	}
	return nil
}
