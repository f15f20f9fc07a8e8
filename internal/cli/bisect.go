package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// bisectPatience is how long the command waits for a server that is away, as in a restart. The bisection outlasts that.
const bisectPatience = 5 * time.Minute

func (a *app) bisectCommand() *cobra.Command {
	var request api.BisectRequest
	var asJSON bool
	cmd := command("bisect [RUN]", "Find the step that broke a check, with no model call", func(ctx context.Context, args []string) error {
		bisection, err := client.Post[run.Bisection](ctx, a.api, runRoute(args[0], "bisections"), request)
		if err != nil {
			return err
		}
		if bisection, err = a.awaitBisection(ctx, bisection); err != nil {
			return err
		}
		if asJSON {
			err = printJSON(a, bisection)
		}
		return cmp.Or(err, a.reportBisection(bisection, asJSON))
	})
	cmd.Long = "Run a shell command on the run's files as they were after some of its steps, each time in a new sandbox, and print the number of the\n" +
		"first step after which it fails. It must pass before the first step, and fail after the last.\n\nExit status: 0 found, 1 no step broke it."
	cmd.Flags().StringVar(&request.Check, "check", "", "the shell `command`, such as 'make test' (default: check in the repo's .dispatch.yaml)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result with each run of the check, as JSON")
	return cmd
}

// awaitBisection notes each run of the check, and returns the bisection once it is done.
func (a *app) awaitBisection(ctx context.Context, bisection run.Bisection) (run.Bisection, error) {
	verdicts := map[bool]string{true: "passes", false: "fails"}
	for answered := time.Now(); !bisection.Done; {
		select {
		case <-time.After(150 * time.Millisecond):
		case <-ctx.Done():
			return bisection, ctx.Err()
		}
		latest, err := client.Get[run.Bisection](ctx, a.api, runRoute(bisection.RunID, "bisections", bisection.ID))
		if err != nil && time.Since(answered) > bisectPatience {
			return bisection, err
		}
		if err != nil {
			continue
		}
		for _, probe := range latest.Probes[min(len(bisection.Probes), len(latest.Probes)):] {
			a.notef("After step %d, the check %s.", probe.Step, verdicts[probe.Passed])
		}
		bisection = latest
		answered = time.Now()
	}
	return bisection, nil
}

func (a *app) reportBisection(bisection run.Bisection, printed bool) error {
	for _, probe := range bisection.Probes {
		if probe.Step == bisection.FirstBad && !probe.Passed {
			a.notef("\nAfter step %d, its output ends:\n%s\n", probe.Step, probe.Output)
		}
	}
	if bisection.Problem != "" {
		a.warnf("Nothing was found: %s.", bisection.Problem)
		return exitFailed
	}
	if !printed {
		a.resultf("%d", bisection.FirstBad)
	}
	id := run.ShortID(bisection.RunID)
	a.hintf("`%s diff %s --step %d` shows that step, and `%[1]s fork %[2]s --step %[4]d` goes on from before it.", a.program, id, bisection.FirstBad, bisection.FirstBad-1)
	return nil
}
