package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// runArguments says how a command takes runs. Its first argument is one, unless it is left out.
type runArguments struct {
	// several means that all the arguments are runs.
	several bool
	// latestByDefault means that no argument stands for this repo's latest run.
	latestByDefault bool
	// adopts means that the command makes the run's work the user's own. So no argument never stands for one of several attempts.
	adopts bool
}

var (
	firstIsRun   = runArguments{}
	runOrLatest  = runArguments{latestByDefault: true}
	runsOrLatest = runArguments{several: true, latestByDefault: true}
)

// commandsOnRuns lists the commands whose first argument is a run, by name. A test holds it to their usage lines.
var commandsOnRuns = map[string]runArguments{
	"attach":   runOrLatest,
	"bisect":   runOrLatest,
	"diff":     runsOrLatest,
	"events":   runOrLatest,
	"fetch":    runsOrLatest,
	"fork":     firstIsRun,
	"land":     {several: true, latestByDefault: true, adopts: true},
	"pause":    runOrLatest,
	"pr":       {latestByDefault: true, adopts: true},
	"preview":  firstIsRun,
	"prompt":   runOrLatest,
	"record":   runOrLatest,
	"replay":   firstIsRun,
	"resume":   runOrLatest,
	"retry":    {several: true},
	"services": firstIsRun,
	"show":     runOrLatest,
	"steer":    firstIsRun,
	"steps":    runOrLatest,
	"stop":     runsOrLatest,
	"tree":     runOrLatest,
	"ui":       firstIsRun,
	"wait":     runsOrLatest,
}

// acceptRunNames lets one of commandsOnRuns take a space's name for a run, and has the shell complete both.
// Each name is resolved once, before the command's action starts, so that all its requests mean the same run.
func (a *app) acceptRunNames(cmd *cobra.Command) {
	takes, listed := commandsOnRuns[cmd.Name()]
	if !listed {
		return
	}
	action := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		count := len(args)
		if !takes.several {
			count = min(count, 1)
		} else if cmd.Annotations[takesPaths] != "" {
			count -= len(pathArguments(cmd))
		}
		ids, err := a.runIDsOf(cmd.Context(), args[:count], takes)
		if err != nil {
			return err
		}
		return action(cmd, append(ids, args[count:]...))
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 && !takes.several {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return slices.Concat(a.completeSpaces(cmd.Context()), a.completeRuns(cmd.Context())), cobra.ShellCompDirectiveNoFileComp
	}
}

// runIDsOf returns the ids of the runs that a command's arguments mean.
func (a *app) runIDsOf(ctx context.Context, names []string, takes runArguments) (ids []string, err error) {
	if len(names) == 0 && takes.latestByDefault {
		latest, err := a.latestRunOfRepo(ctx)
		if err == nil && takes.adopts && isOneOfSeveral(latest) {
			err = run.Invalidf("the latest run is one of %d attempts, and need not be the best: name the one that you want, from `%s compare`",
				latest.Candidate.Of, a.program)
		}
		return []string{latest.ID}, err
	}
	for _, name := range names {
		id, err := a.runIDOf(ctx, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// runIDOf has the server say which run a name stands for. A word that it does not know comes back as it is, for the command to deal with.
// So does any word while the server is down, since some commands start it, and take other words, such as a file's name.
func (a *app) runIDOf(ctx context.Context, name string) (string, error) {
	if name == "" || run.LooksLikeID(name) {
		return name, nil
	}
	a.api.AwaitStart(ctx)
	log, err := client.Get[run.Log](ctx, a.api, a.route("runs", name))
	if _, refused := errors.AsType[*client.Refusal](err); refused && !refusedWith(err, http.StatusNotFound) {
		return "", err
	}
	return cmp.Or(log.ID, name), nil
}

// latestRunOfSpace returns the latest run in the space with the given id. Its ID is "" if the space has had none.
func (a *app) latestRunOfSpace(ctx context.Context, spaceID string) (run.Log, error) {
	log, err := client.Get[run.Log](ctx, a.api, a.route("runs", spaceID))
	if refusedWith(err, http.StatusBadRequest) {
		return run.Log{}, nil
	}
	return log, err
}

// latestRunOfRepo returns the latest run in the space that --continue would take, and says which that is.
func (a *app) latestRunOfRepo(ctx context.Context) (run.Log, error) {
	checkout, err := userrepo.Inspect(ctx, ".")
	if err != nil {
		return run.Log{}, run.Invalidf("name a run or a space, since this folder is in no repo whose latest run could be meant")
	}
	a.api.AwaitStart(ctx)
	spaces, err := a.workSpacesOf(ctx, checkout.Root)
	if err != nil {
		return run.Log{}, err
	}
	for _, space := range spaces {
		log, err := a.latestRunOfSpace(ctx, space.ID)
		if err != nil {
			return run.Log{}, err
		}
		if log.ID == "" {
			continue
		}
		a.hintf("Run %s · space %s", run.ShortID(log.ID), space.Name)
		if isOneOfSeveral(log) {
			a.hintf("That is only attempt %d of %d. `%s compare` ranks them all.", log.Candidate.Number, log.Candidate.Of, a.program)
		}
		return log, nil
	}
	return run.Log{}, run.Invalidf("%s has had no run: name a run or a space from `%s ls`", checkout.Root, a.program)
}

// isOneOfSeveral reports whether other runs were given the same task, as an attempt set.
func isOneOfSeveral(log run.Log) bool { return log.Candidate != nil && log.Candidate.Of > 1 }

// forEachRun acts on each run in turn, even after one has failed. It returns the first failure's exit status.
func (a *app) forEachRun(ids []string, act func(id string) error) error {
	if len(ids) == 1 {
		return act(ids[0])
	}
	var first error
	for _, id := range ids {
		err := act(id)
		if _, reported := errors.AsType[exitStatus](err); err != nil && !reported {
			if run.LooksLikeID(id) {
				id = run.ShortID(id)
			}
			a.stderr.line(red, "dispatch: %s: %v", id, err)
			err = exitStatusOfError(err)
		}
		if first == nil {
			first = err
		}
	}
	return first
}
