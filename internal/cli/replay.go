package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// maxRecordingBytes is the size of the largest file that the server takes.
const maxRecordingBytes = 128 * run.MiB

type replayOptions struct {
	request api.ReplayRequest
	repo    spaceOptions
	setup   string
	watch   watchOptions
}

func (a *app) replayCommand() *cobra.Command {
	var opts replayOptions
	cmd := command("replay RUN|FILE", "Repeat a run with the model's recorded replies, for $0, and compare each step", func(ctx context.Context, args []string) error {
		replay, err := a.startReplay(ctx, args[0], &opts)
		if err != nil {
			return err
		}
		ended := a.watch(ctx, replay, opts.watch)
		if _, isOutcome := errors.AsType[exitStatus](ended); opts.watch.detach || errors.Is(ended, exitInterrupted) || (ended != nil && !isOutcome) {
			return ended
		}
		if err := a.reportComparison(ctx, replay.ID, opts.watch.json); err != nil || opts.request.LiveFrom == 0 {
			return err
		}
		return ended
	})
	cmd.Long = "Run the agent again from the run's starting files. Its tools really run, the model's replies and all outside answers come from the\n" +
		"recording, and nothing leaves the sandbox. FILE comes from `dispatch record`.\n\nExit status: 0 it reproduces the run, 1 it diverges."
	flags := cmd.Flags()
	flags.IntVar(&opts.request.LiveFrom, "live-from", 0, "ask the real model from step `N` on")
	flags.BoolVar(&opts.request.Network, "network", false, "let the tools reach the allow-list, as an install needs to")
	flags.StringArrayVarP(&opts.repo.repos, "repo", "C", nil, "for a FILE: the checkout's `folder`, git URL or linked name of each of its repos (default: the current checkout)")
	flags.StringVar(&opts.setup, "setup", "", "for a FILE: a `command` that prepares the worktree, if the original had one that is not in the repo")
	addSecretFlag(cmd, &opts.request.Secrets)
	opts.watch.addFlags(cmd)
	return cmd
}

func (a *app) startReplay(ctx context.Context, runOrFile string, opts *replayOptions) (run.Log, error) {
	request := opts.request
	request.Caller = a.watchingCaller(opts.watch)
	request.Keys = append(request.Keys, a.secretsFor(ctx, request.Secrets)...)
	// A run's id has neither a dot nor a slash.
	if _, err := os.Stat(runOrFile); err != nil && !strings.ContainsAny(runOrFile, `./\`) {
		return client.Post[run.Log](ctx, a.api, runRoute(runOrFile, "replays"), request)
	}
	recording, err := readAtMost(runOrFile, maxRecordingBytes)
	if err != nil {
		return run.Log{}, run.Invalidf("the recording cannot be read: %v", err)
	}
	repos, err := a.repoLocations(ctx, &opts.repo)
	if err != nil {
		return run.Log{}, err
	}
	return client.Post[run.Log](ctx, a.api, a.route("replays"), api.FileReplayRequest{ReplayRequest: request, Recording: recording, Repos: repos, Setup: opts.setup})
}

// reportComparison prints how a replay went, and returns exitFailed if it has diverged.
func (a *app) reportComparison(ctx context.Context, replayID string, asJSON bool) error {
	comparison, err := client.Get[run.Comparison](ctx, a.api, runRoute(replayID, "comparison"))
	if err != nil {
		return err
	}
	report := a.resultf
	if asJSON {
		report = a.notef // Stdout has the events alone.
	}
	if len(comparison.HeldBack) > 0 {
		a.warnf("These steps were kept from the network or an upstream: %s.", strings.Trim(fmt.Sprint(comparison.HeldBack), "[]"))
	}
	if len(comparison.CutShort) > 0 {
		a.warnf("These steps were cut short in the original, and are not compared: %s.", strings.Trim(fmt.Sprint(comparison.CutShort), "[]"))
	}
	divergence := comparison.Divergence
	if divergence == nil {
		report("Reproduced: %s the same.", plural(comparison.Compared, "step"))
		return nil
	}
	report("Diverged at step %d: %s.", divergence.Step, strings.TrimSuffix(divergence.Reason, "."))
	a.hintf("`%s diff %s --step %d` shows what the replay changed there.", a.program, run.ShortID(replayID), divergence.Step)
	return exitFailed
}

func (a *app) recordCommand() *cobra.Command {
	var file string
	var force bool
	cmd := command("record [RUN]", "Write a run to one file, which another installation can replay", func(ctx context.Context, args []string) error {
		if _, err := os.Lstat(file); err == nil && !force {
			return run.Invalidf("%s exists already: name another file, or replace it with --force", file)
		}
		var recording bytes.Buffer
		if err := a.api.Download(ctx, runRoute(args[0], "recording"), &recording); err != nil {
			return err
		}
		if err := atomicfile.Write(file, recording.Bytes(), atomicfile.Options{}); err != nil {
			return err
		}
		a.notef("Wrote %s. It has the task, the model's replies, the run's plain variables and its uncommitted starting files, and no secret.", file)
		return nil
	})
	cmd.Flags().StringVarP(&file, "output", "o", "", "the `file` to write (required)")
	cmd.Flags().BoolVar(&force, "force", false, "replace the file that is there")
	_ = cmd.MarkFlagRequired("output") // It fails only for a flag that does not exist.
	return cmd
}
