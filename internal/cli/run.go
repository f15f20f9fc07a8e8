package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// runOptions holds the flags of run and send.
type runOptions struct {
	space       spaceOptions
	watch       watchOptions
	environment environmentOptions
	schemaFile  string
	// send is true for `dispatch send`, which may steer a live run and never waits for the outcome.
	send bool
}

func (a *app) runCommand() *cobra.Command {
	var opts runOptions
	cmd := command("run [PROMPT...]", "Give an agent a task, and watch it work", func(ctx context.Context, args []string) error {
		return a.submit(ctx, &opts, args)
	})
	cmd.Long = "Give an agent a task in its own copy of your repo, and watch it work. Text that is piped in is added to the prompt;\n" +
		"a last word of - waits for it however long it takes.\n\n" +
		"Exit status: 0 delivered, 1 failed or stopped, 2 bad usage, 3 completed but not delivered, 130 detached."
	opts.addFlags(cmd)
	cmd.Flags().StringVar(&opts.space.issue, "issue", "", "take the task from this issue, by `number` or URL, with its comments and images")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 && opts.space.issue == "" {
			return errors.New("usage: dispatch run PROMPT... [flags]")
		}
		return nil
	}
	opts.addAttemptsFlag(cmd)
	return cmd
}

func (o *runOptions) addFlags(cmd *cobra.Command) {
	o.space.addExistingSpaceFlags(cmd)
	o.space.addFlags(cmd)
	request := &o.space.request
	flags := cmd.Flags()
	flags.Func("silence", "end the run after this `duration` with no output (default: 15m, or the mode's)", func(text string) error {
		if err := request.Silence.UnmarshalText([]byte(text)); err != nil {
			return err
		}
		if request.Silence <= 0 {
			return errors.New("the watchdog cannot be turned off: choose up to 240m")
		}
		return nil
	})
	flags.Func("memory", "let the run use this `size` of memory, as in 4G (default: the host's limit)", func(text string) error {
		if err := request.Memory.UnmarshalText([]byte(text)); err != nil {
			return err
		}
		if request.Memory <= 0 {
			return errors.New("the memory limit cannot be turned off: choose a size, as in 4G")
		}
		return nil
	})
	flags.Func("budget", "end the run once it has spent this many `dollars`", o.setBudget)
	flags.StringVar(&request.Check, "check", "", "a `command` that the work must pass, such as 'make test' (default: check in the repo's .dispatch.yaml)")
	flags.BoolVar(&request.NoCheck, "no-check", false, "skip the repo's check")
	flags.StringVar(&request.Approvals, "approvals", "", "with `wait`, a request for approval stays open for an hour even if nobody is attached")
	flags.StringVar(&request.Credential, "credential", "", "use the stored credential of this `name`")
	flags.StringVar(&o.schemaFile, "output-schema", "", "a JSON Schema `file`: the agent must hand over a result that matches")
	o.environment.addFlags(cmd)
	o.watch.addFlags(cmd)
}

// submit sends the prompt to the server as a message, and watches the goal or the runs that take it.
func (a *app) submit(ctx context.Context, opts *runOptions, args []string) error {
	if err := a.completeRequest(ctx, opts, args); err != nil {
		return err
	}
	return a.submitRequest(ctx, opts)
}

// submitRequest is submit for options whose request is complete.
func (a *app) submitRequest(ctx context.Context, opts *runOptions) error {
	submission, space, err := a.prepareSubmission(ctx, &opts.space, opts.environment, opts.watch)
	if err != nil {
		return err
	}
	opts.watch.afterLaunch = sync.OnceFunc(func() {
		a.warnOfUncommittedChanges(ctx, &opts.space)
		a.warnIfCheckoutMovedOn(ctx, space)
	})
	if submission.Request.AsksForAttempts() {
		if space.ID != "" {
			return run.Invalidf("each attempt makes a new space, and %[1]s exists: leave out --space and --continue, "+
				"or start from its work with `%[2]s fork %[1]s --step N --attempts N`", shellQuote(space.Name), a.program)
		}
		return a.submitAttempts(ctx, submission, opts.watch)
	}

	submission.Steer = opts.send
	receipt, err := client.Post[automation.Receipt](ctx, a.api, "messages", submission)
	if err != nil {
		return err
	}

	watchesNewRun := !opts.watch.detach && len(receipt.Runs) > 0
	if !watchesNewRun {
		opts.watch.afterLaunch()
	}
	if opts.send && opts.watch.json {
		return printJSON(a, receipt)
	}

	// The server answers some messages itself, such as /todo, with a note and no run.
	hasNote := receipt.Note != ""
	if hasNote && !opts.send && (opts.watch.json || opts.watch.detach) {
		a.notef("%s", receipt.Note) // A script expects events or an id on stdout, so the note goes to stderr.
	} else {
		a.printReceipt(receipt)
	}
	if space.ID == "" && (opts.send || hasNote) {
		a.hintf("Made the space %s. Go on there with --space %s.", receipt.SpaceName, shellQuote(receipt.SpaceName))
	}
	if receipt.Goal != nil {
		a.printWarnings(receipt.Warnings)
		return a.watchGoal(ctx, *receipt.Goal, opts.watch)
	}

	var firstFailure error
	for _, log := range slices.Concat(receipt.Steered, receipt.Runs) {
		err := a.watch(ctx, log, opts.watch)
		if errors.Is(err, exitInterrupted) {
			return err
		}
		if firstFailure == nil {
			firstFailure = err
		}
	}
	if watchesNewRun {
		a.warnOfHandOver(ctx, receipt.SpaceID)
	}
	return firstFailure
}

// prepareSubmission turns the flags into a message for the server, and uploads its attachments. The Space is as for resolveSpace.
func (a *app) prepareSubmission(ctx context.Context, opts *spaceOptions, envOpts environmentOptions, watch watchOptions) (api.Submission, run.Space, error) {
	env, secrets, err := a.environment(envOpts)
	if err != nil {
		return api.Submission{}, run.Space{}, err
	}
	request, space, err := a.resolveSpace(ctx, opts)
	if err != nil {
		return api.Submission{}, run.Space{}, err
	}
	request.Environment = env
	if len(opts.checkouts) > 0 && (space.ID == "" || (len(space.Repos) > 0 && space.Repos[0].Location == opts.checkouts[0].Root)) {
		request.Folder = opts.folder
	}
	if request.Attachments, err = a.upload(ctx, a.workspace, envOpts.attach); err != nil {
		return api.Submission{}, run.Space{}, err
	}

	submission := api.Submission{Request: request, Caller: a.watchingCaller(watch)}
	submission.Keys = slices.Concat(submission.Keys, secrets, a.trustedSecrets(ctx, opts.checkouts))
	submission.CoAuthor = gitUser(ctx, opts.checkouts)
	return submission, space, nil
}

// setBudget reads --budget. It refuses 0, which in a request means no limit.
func (o *runOptions) setBudget(text string) error {
	dollars, err := strconv.ParseFloat(text, 64)
	if err != nil || dollars == 0 {
		return run.Invalidf("give a number of dollars above 0, such as 2.50, or leave the flag out for no limit")
	}
	o.space.request.BudgetCents, err = run.Cents(dollars)
	return err
}

// completeRequest fills in the request from the arguments, standard input and the flags, and validates it.
func (a *app) completeRequest(ctx context.Context, opts *runOptions, args []string) error {
	request := &opts.space.request
	var err error
	if err := opts.space.parseIssue(); err != nil {
		return err
	}
	// A fork and an issue need no prompt.
	if len(args) > 0 || (request.Fork == nil && request.Issue == 0) {
		if request.Prompt, err = a.promptWithStdin(ctx, args); err != nil {
			return err
		}
	}
	if opts.schemaFile != "" {
		if err := readJSONFile(opts.schemaFile, &request.OutputSchema); err != nil {
			return run.Invalidf("--output-schema must name a JSON file: %s: %v", opts.schemaFile, err)
		}
	}
	if err := opts.space.parse(); err != nil {
		return err
	}
	if request.AsksForAttempts() && !opts.send {
		return request.ValidateAttempts()
	}
	return request.Validate()
}

func readJSONFile[T any](path string, into *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(bytes.TrimPrefix(data, []byte(utf8BOM)), into)
}

// printReceipt prints what a message did apart from starting runs: the server's note, a new goal, and steered runs.
func (a *app) printReceipt(receipt automation.Receipt) {
	if receipt.Note != "" {
		a.resultf("%s", receipt.Note)
	}
	if goal := receipt.Goal; goal != nil {
		a.hintf("Goal %s · up to %s", run.ShortID(goal.ID), formatCents(goal.BudgetCents))
	}
	for _, log := range receipt.Steered {
		a.stdout.endLine()
		a.hintf("%s gets the message at its next turn.", log.AgentName)
	}
}

// warnOfHandOver tells the user if an agent started the space's latest run by waking a teammate. The command is about
// to exit, so that run would otherwise go unnoticed.
func (a *app) warnOfHandOver(ctx context.Context, spaceID string) {
	logs, err := client.Get[[]run.Log](ctx, a.api, a.routeWith(url.Values{"space": {spaceID}, "limit": {"1"}}, "runs"))
	if err != nil {
		return // This is only a courtesy, and must not change the exit status.
	}
	if len(logs) == 0 || logs[0].Hops == 0 {
		return
	}
	latest := logs[0]
	a.warnf("%s has handed over to %s: `%s attach %s` shows that run.", latest.RequestedBy, latest.AgentName, a.program, run.ShortID(latest.ID))
}
