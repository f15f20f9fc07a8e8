package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) forkCommand() *cobra.Command {
	var opts runOptions
	var step int
	cmd := command("fork RUN [PROMPT...]", "Go on from just after one step of a run, in a new space", func(ctx context.Context, args []string) error {
		return a.fork(ctx, &opts, run.ForkPoint{Run: args[0], Step: step}, args[1:])
	})
	cmd.Long = "Make a new space with the files and the conversation as they were just after a step, and have the agent go on there.\n" +
		"The original is untouched. `dispatch steps RUN` lists the steps; step 0 is before the first."
	cmd.Flags().IntVar(&step, "step", 0, "keep the steps up to and including step `N` (required)")
	opts.addFlags(cmd)
	opts.addAttemptsFlag(cmd)
	// A fork has the repos of its run, and always makes a new space.
	for _, name := range notForForks {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.Flags().Lookup("space").Usage = "the new space's `name`"
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("step") {
			return run.Invalidf("say with --step after which step to go on: `dispatch steps RUN` lists them")
		}
		if i := slices.IndexFunc(notForForks, cmd.Flags().Changed); i >= 0 {
			return run.Invalidf("a fork has the repos of its run, in a new space: leave out --%s", notForForks[i])
		}
		return nil
	}
	return cmd
}

var notForForks = []string{"repo", "ref", "pr", "include-changes", "carry", "setup", "continue"}

func (a *app) fork(ctx context.Context, opts *runOptions, point run.ForkPoint, words []string) error {
	original, err := a.getRun(ctx, point.Run)
	if err != nil {
		return err
	}
	point.Run = original.ID
	opts.space.request.Fork = &point
	if err := a.completeRequest(ctx, opts, words); err != nil {
		return err
	}
	submission := api.Submission{Request: opts.space.request, Caller: a.watchingCaller(opts.watch)}
	request := &submission.Request
	request.Workspace = original.WorkspaceID
	env, secrets, err := a.environment(opts.environment)
	if err != nil {
		return err
	}
	request.Environment = env
	submission.Keys = slices.Concat(submission.Keys, secrets, a.secretsFor(ctx, nil))
	if request.Attachments, err = a.upload(ctx, original.WorkspaceID, opts.environment.attach); err != nil {
		return err
	}
	if request.AsksForAttempts() {
		return a.submitAttempts(ctx, submission, opts.watch)
	}
	forked, err := client.Post[run.Log](ctx, a.api, "runs", submission)
	if err != nil {
		return err
	}
	return a.watch(ctx, forked, opts.watch)
}
