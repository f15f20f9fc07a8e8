package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) diffCommand() *cobra.Command {
	var stat, last bool
	var edit, step string
	cmd := command("diff [RUN]", "Show what has changed in the space, up to the end of a run or so far", func(ctx context.Context, args []string) error {
		if last {
			steps, err := client.Get[[]run.ToolStep](ctx, a.api, runRoute(args[0], "steps"))
			if err != nil {
				return err
			}
			if len(steps) == 0 {
				a.notef("No changes.")
				return nil
			}
			step = "1.." + strconv.Itoa(len(steps))
		}
		if step != "" {
			return a.printPatch(ctx, client.Route(url.Values{"step": {step}, "stat": {strconv.FormatBool(stat)}}, "runs", args[0], "diff"))
		}
		work, err := a.findWork(ctx, args[0], edit)
		if err != nil {
			return err
		}
		// The warnings are deferred so that they come after the patch, where the user sees them.
		if !work.Closed() {
			defer a.warnf("Run %s is still %s: this is its work so far.", run.ShortID(work.ID), work.Status)
		}
		defer a.warnOfLeftOut(work.ID, work.Repos)

		return a.printPatch(ctx, work.route("diff", url.Values{"stat": {strconv.FormatBool(stat)}}))
	})
	cmd.Flags().BoolVar(&stat, "stat", false, "print a line for each file")
	cmd.Flags().StringVar(&step, "step", "", "only what step `N` changed, or the steps A..B")
	cmd.Flags().BoolVar(&last, "last", false, "only what this run changed, and not the space's earlier turns")
	addEditFlag(cmd, &edit)
	cmd.MarkFlagsMutuallyExclusive("step", "edit", "last")
	return cmd
}

func (a *app) printPatch(ctx context.Context, route string) error {
	if !isTerminal(a.Out) {
		// A file or pipe gets the patch byte for byte, so that `git apply` accepts it.
		return a.api.Download(ctx, route, a.Out)
	}
	patch, patchWriter := io.Pipe()
	go func() { patchWriter.CloseWithError(a.api.Download(ctx, route, patchWriter)) }()
	defer patch.Close()
	return a.paged(ctx, func(out *screen) error { return a.printColouredPatch(out, patch) })
}

// patchStyles gives the style of a patch's line by its first byte. The 'd' is that of "diff --git".
var patchStyles = map[byte]style{'+': green, '-': red, '@': cyan, 'd': bold}

func (a *app) printColouredPatch(out *screen, patch io.Reader) error {
	lines := bufio.NewReader(patch)
	for first := true; ; first = false {
		line, err := lines.ReadString('\n')
		if line != "" {
			out.line(patchStyles[line[0]], "%s", strings.TrimSuffix(line, "\n"))
		}
		if errors.Is(err, io.EOF) {
			if first {
				a.notef("No changes.")
			}
			return nil
		}
		if err != nil {
			return err
		}
	}
}
