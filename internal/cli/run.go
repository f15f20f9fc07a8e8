package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

type runOptions struct {
	placing
	watching
	schemaFile string
	dollars    float64
}

func (a *app) runCommand() *cobra.Command {
	cmd := a.messageCommand("run PROMPT...", "Give an agent a task, and watch it work", false)
	cmd.Long = "Give an agent a task in its own copy of your repo, and watch it work. Text that is piped in is added to the prompt;\n" +
		"a last word of - waits for it however long it takes.\n\n" +
		"Exit status: 0 delivered, 1 failed, 2 bad usage, 3 completed but not delivered."
	return cmd
}

func (a *app) sendCommand() *cobra.Command {
	cmd := a.messageCommand("send TEXT...", "Send a message to a space, and print the ids of the runs that take it", true)
	cmd.Long = "Send a message to a space, without waiting. It goes to the agents that it mentions, else to the space's own.\n" +
		"It steers the live run if agent, mode and acting user are the same, and otherwise waits its turn."
	_ = cmd.Flags().MarkHidden("detach")
	return cmd
}

func (a *app) messageCommand(use, short string, send bool) *cobra.Command {
	var o runOptions
	cmd := command(use, short, func(ctx context.Context, args []string) error {
		o.detach = o.detach || send
		if err := o.complete(ctx, a, args); err != nil {
			return err
		}
		request, space, err := a.placeQuietly(ctx, &o.placing)
		if err != nil {
			return err
		}
		submission := api.Submission{Request: request, Caller: a.attending(o.watching), Steer: send}
		submission.CoAuthor = gitUser(ctx, o.checkouts)
		receipt, err := client.Post[automation.Receipt](ctx, a.api, "messages", submission)
		if err != nil {
			return err
		}
		o.aside = sync.OnceFunc(func() { a.warnOfChanges(ctx, &o.placing) })
		if o.detach || len(receipt.Runs) == 0 {
			o.aside()
		}
		if send && o.json {
			return printJSON(a, receipt)
		}
		answered := receipt.Note != ""
		if answered && !send && (o.json || o.detach) { // where a script reads stdout for events or an id
			a.err.line(plain, "%s", receipt.Note)
		} else {
			a.acknowledge(receipt)
		}
		if space.ID == "" && (send || answered) {
			a.err.line(dim, "Made the space %s. Go on there with --space %s.", receipt.SpaceName, quoted(receipt.SpaceName))
		}
		if receipt.Goal != nil {
			return a.watchGoal(ctx, *receipt.Goal, o.watching)
		}
		for _, l := range slices.Concat(receipt.Steered, receipt.Runs) {
			status := a.watch(ctx, l, o.watching)
			if err = cmp.Or(err, status); errors.Is(status, exitInterrupted) {
				return status
			}
		}
		if !o.detach && len(receipt.Runs) > 0 {
			a.mentionHandOver(ctx, receipt.SpaceID)
		}
		return err
	})
	o.spaceFlags(cmd)
	o.placing.flags(cmd)
	f := cmd.Flags()
	f.Func("silence", "end the run after this `duration` with no output (default: 15m, or the mode's)", func(text string) error {
		if err := o.request.Silence.UnmarshalText([]byte(text)); err != nil || o.request.Silence > 0 {
			return err
		}
		return errors.New("the watchdog cannot be turned off: choose up to 240m")
	})
	f.Func("memory", "let the run use this `size` of memory, as in 4G (default: the host's limit)", func(text string) error {
		if err := o.request.Memory.UnmarshalText([]byte(text)); err != nil || o.request.Memory > 0 {
			return err
		}
		return errors.New("the memory limit cannot be turned off: choose a size, as in 4G")
	})
	f.Float64Var(&o.dollars, "budget", 0, "end the run once it has spent this many `dollars`")
	f.StringVar(&o.request.Approvals, "approvals", "", "wait, to keep approvals open for an hour even if nobody is attached")
	f.StringVar(&o.request.Credential, "credential", "", "use the stored credential of this `name`")
	f.StringVar(&o.schemaFile, "output-schema", "", "a JSON Schema `file`: the agent must hand over a result that matches")
	o.watching.flags(cmd)
	return cmd
}

// acknowledge prints what a message did, other than start runs.
func (a *app) acknowledge(receipt automation.Receipt) {
	if receipt.Note != "" {
		a.out.line(plain, "%s", receipt.Note)
	}
	if g := receipt.Goal; g != nil {
		a.err.line(dim, "Goal %s · up to %s", run.ShortID(g.ID), run.Dollars(g.BudgetCents*run.MicrosPerCent))
	}
	for _, l := range receipt.Steered {
		a.out.endLine()
		a.err.line(dim, "%s gets the message at its next turn.", l.AgentName)
	}
}

// mentionHandOver says so if an agent has woken a teammate, whose run would otherwise go unnoticed.
func (a *app) mentionHandOver(ctx context.Context, spaceID string) {
	logs, err := client.Get[[]run.Log](ctx, a.api, a.routeWith(url.Values{"space": {spaceID}, "limit": {"1"}}, "runs"))
	if err == nil && len(logs) > 0 && logs[0].Hops > 0 {
		a.err.line(yellow, "%s has handed over to %s: `%s attach %s` shows that run.", logs[0].RequestedBy, logs[0].AgentName, a.name, run.ShortID(logs[0].ID))
	}
}

// complete fills the request from the arguments and the flags, and checks it.
func (o *runOptions) complete(ctx context.Context, a *app, args []string) (err error) {
	if o.request.Prompt, err = a.promptWithStdin(ctx, args); err != nil {
		return err
	}
	if o.request.BudgetCents, err = run.Cents(o.dollars); err != nil {
		return err
	}
	if o.schemaFile != "" {
		schema, err := os.ReadFile(o.schemaFile)
		if err == nil {
			err = json.Unmarshal(bytes.TrimPrefix(schema, []byte(utf8BOM)), &o.request.OutputSchema)
		}
		if err != nil {
			return run.Invalidf("--output-schema must name a JSON file: %s: %v", o.schemaFile, err)
		}
	}
	if err := o.parse(); err != nil {
		return err
	}
	return o.request.Validate()
}
