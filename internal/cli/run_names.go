package cli

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// runIDPattern matches a run's id as the CLI prints it, short or whole. A shorter word may be the start of an id, or a space's name.
var runIDPattern = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F-]*)?$`)

// acceptRunNames lets a command whose first argument is a run take a space's name for it, and has the shell complete both.
// If the argument is optional, nothing means this repo's latest run. The command's action then only ever sees ids.
func (a *app) acceptRunNames(cmd *cobra.Command) {
	words := strings.Fields(cmd.Use)
	if len(words) < 2 || !slices.Contains([]string{"RUN", "[RUN]", "[RUN...]", "RUN|FILE"}, words[1]) {
		return
	}
	several := words[1] == "[RUN...]"
	// Without a run, these two commands have another meaning.
	defaultsToLatest := strings.HasPrefix(words[1], "[") && cmd.Name() != "ui" && cmd.Name() != "retry"
	action := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 0 && defaultsToLatest {
			latest, err := a.latestRunOfRepo(cmd.Context())
			if err != nil {
				return err
			}
			return action(cmd, []string{latest})
		}
		for i := range args {
			if i > 0 && !several {
				break
			}
			if args[i], err = a.runIDOf(cmd.Context(), args[i]); err != nil {
				return err
			}
		}
		return action(cmd, args)
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 && !several {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return slices.Concat(a.completeSpaces(cmd.Context()), a.completeRuns(cmd.Context())), cobra.ShellCompDirectiveNoFileComp
	}
}

// runIDOf returns the id of the latest run of the space with this name. Any other word comes back as it is.
func (a *app) runIDOf(ctx context.Context, name string) (string, error) {
	if name == "" || runIDPattern.MatchString(name) {
		return name, nil
	}
	a.api.AwaitStart(ctx)
	id, err := a.latestRunOfSpace(ctx, name)
	if refusedWith(err, http.StatusNotFound) {
		return name, nil
	}
	if err == nil && id == "" {
		return "", run.Invalidf("the space %s has had no run: start one with `%s run --space %s`", name, a.program, shellQuote(name))
	}
	return id, err
}

// latestRunOfSpace returns the id of the last run that did a task in a space, or "".
func (a *app) latestRunOfSpace(ctx context.Context, space string) (string, error) {
	logs, err := client.Get[[]run.Log](ctx, a.api, a.routeWith(url.Values{"space": {space}, "limit": {"200"}}, "runs"))
	for _, log := range logs {
		if log.SpawnedBy == "" && !log.Compaction {
			return log.ID, nil
		}
	}
	return "", err
}

// latestRunOfRepo returns the id of the latest run in the space that --continue would take, and says which that is.
func (a *app) latestRunOfRepo(ctx context.Context) (string, error) {
	checkout, err := userrepo.Inspect(ctx, ".")
	if err != nil {
		return "", run.Invalidf("name a run or a space, since this folder is in no repo whose latest run could be meant")
	}
	a.api.AwaitStart(ctx)
	spaces, err := a.workSpacesOf(ctx, checkout.Root)
	if err != nil {
		return "", err
	}
	for _, space := range spaces {
		id, err := a.latestRunOfSpace(ctx, space.ID)
		if err != nil {
			return "", err
		}
		if id != "" {
			a.hintf("Run %s · space %s", run.ShortID(id), space.Name)
			return id, nil
		}
	}
	return "", run.Invalidf("%s has had no run: name a run or a space from `%s ls`", checkout.Root, a.program)
}

// forEachRun acts on each run in turn, even after one has failed. It returns the first failure's exit status.
func (a *app) forEachRun(ids []string, act func(id string) error) error {
	if len(ids) == 1 {
		return act(ids[0])
	}
	var first error
	for _, id := range ids {
		err := act(id)
		if _, reported := errors.AsType[exitStatus](err); err != nil && !reported {
			a.stderr.line(red, "dispatch: %s: %v", run.ShortID(id), err)
			err = exitFailed
		}
		if first == nil {
			first = err
		}
	}
	return first
}
