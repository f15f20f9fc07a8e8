package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) retryCommand() *cobra.Command {
	var opts watchOptions
	var failed bool
	var changes runOptions
	var secrets []string
	var fromStep *int
	bulk := api.BulkRetry{Pace: run.Duration(2 * time.Second)}
	cmd := command("retry [RUN...]", "Try a failed run again in its space, or many of them with --failed", func(ctx context.Context, args []string) error {
		request := changes.space.request
		model := request.Model
		bulk.RetryLimits = run.RetryLimits{BudgetCents: request.BudgetCents, Silence: request.Silence, Memory: request.Memory}
		switch {
		case !failed && len(args) != 1:
			return run.Invalidf("name one run, or give --failed to retry many")
		case failed && (model != "" || fromStep != nil):
			return run.Invalidf("--model and --from-step go with one run, not with --failed")
		case failed:
			if len(args) > 0 {
				bulk.Runs = args
			}
			return a.retryFailed(ctx, bulk, opts.json)
		case bulk.DryRun || bulk.Filter != (api.Filter{}):
			return run.Invalidf("--dry-run and the filters go with --failed, not with one run")
		}
		if fromStep != nil {
			forked := runOptions{watch: opts, environment: environmentOptions{secrets: secrets}}
			forked.space.request = request
			return a.fork(ctx, &forked, run.ForkPoint{Run: args[0], Step: *fromStep}, nil)
		}
		message := api.Message{Model: model, RetryLimits: bulk.RetryLimits, Caller: a.watchingCaller(opts)}
		message.Keys = append(message.Keys, a.secretsFor(ctx, secrets)...)
		next, err := a.postToRun(ctx, args[0], "retry", message)
		if err != nil {
			return err
		}
		return a.watch(ctx, next, opts)
	})
	opts.addFlags(cmd)
	cmd.Flags().StringVar((*string)(&changes.space.request.Model), "model", "", "run it on this `PROVIDER/MODEL` instead")
	addLimitFlags(cmd, &changes)
	cmd.Flags().Func("from-step", "go on from just after step `N`, in a new space, as fork does", func(text string) error {
		step, err := strconv.Atoi(text)
		if err != nil {
			return errors.New("give a step's number, from `dispatch steps`")
		}
		fromStep = &step
		return nil
	})
	cmd.Flags().BoolVar(&failed, "failed", false, "retry the named runs, or else every failed one, unless it was stopped, recovered, retried or superseded")
	cmd.Flags().BoolVar(&bulk.DryRun, "dry-run", false, "only list what would be retried")
	cmd.Flags().Var(durationFlag{&bulk.Pace}, "pace", "the time between the starts of two retries")
	cmd.Flags().StringSliceVar(&secrets, "secret", nil, "send this shell's value of the secret of this `name` again, since the server keeps none after a run")
	addFilterFlags(cmd, &bulk.Filter)
	return cmd
}

// addLimitFlags adds those flags of `dispatch run` that set the limits which a retry may change.
func addLimitFlags(cmd *cobra.Command, opts *runOptions) {
	var all cobra.Command
	opts.addFlags(&all)
	for name, usage := range map[string]string{
		"budget":  "let each retry spend this many `dollars` (default: the failed run's budget again)",
		"silence": "end it after this `duration` with no output (default: as the failed run)",
		"memory":  "let it use this `size` of memory, as in 4G (default: as the failed run)",
	} {
		flag := all.Flags().Lookup(name)
		flag.Usage = usage
		cmd.Flags().AddFlag(flag)
	}
}

// retryFailed retries many failed runs, or with --dry-run lists them and prints the command that retries just those.
func (a *app) retryFailed(ctx context.Context, bulk api.BulkRetry, asJSON bool) error {
	bulk.Workspace = a.workspace
	bulk.Caller = a.caller()
	replays, err := client.Post[[]run.Replay](ctx, a.api, "retries", bulk)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(a, replays)
	}
	var retried []string
	rows := [][]string{{"RUN", "FAILED AS", "RETRY", "TASK"}}
	verb := "Retrying"
	if bulk.DryRun {
		verb = "Would retry"
	}
	for _, replay := range replays {
		id := run.ShortID(replay.Run.ID)
		if replay.Skipped != "" {
			a.hintf("Skipped %s: %s", id, replay.Skipped)
			continue
		}
		retried = append(retried, id)
		rows = append(rows, []string{id, replay.Run.Outcome(), cmp.Or(run.ShortID(replay.NewRunID), "-"), run.Headline(replay.Run.Task, 60)})
	}
	if len(retried) == 0 {
		a.notef("Nothing to retry.")
		return nil
	}
	a.stdout.list(rows, 3)
	a.notef("%s %s, one every %s.", verb, plural(len(retried), "run"), bulk.Pace)
	if bulk.DryRun {
		words := []string{a.program, "retry", "--failed", "--pace", bulk.Pace.String()}
		words = append(words, bulk.Flags()...)
		if a.workspace != "" {
			words = append(words, "--workspace", shellQuote(a.workspace))
		}
		a.notef("To retry exactly these: %s", strings.Join(append(words, retried...), " "))
	}
	return nil
}
