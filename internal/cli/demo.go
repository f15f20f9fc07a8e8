package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/cli/demo"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/home"
)

func (a *app) demoCommand() *cobra.Command {
	return command("demo", "Watch an agent fix a failing test in a sample repo, with a scripted model and no key", func(ctx context.Context, _ []string) error {
		if a.api.URL != "" {
			return run.Invalidf("the demo needs a server on this machine: unset DISPATCH_URL")
		}
		a.stderr.line(bold, "This is a demo: the model is scripted, so it needs no key and costs nothing. All else is real.")
		repo, err := a.sampleRepo(ctx)
		if err != nil {
			return err
		}
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		status, err := client.Get[api.Status](ctx, a.api, "status")
		if err != nil {
			return err
		}
		// Real work must go to the user's own server, and not to the one without a sandbox.
		usualProgram := a.program
		if status.Sandbox == "" {
			// The demo gets a second server with the sandbox off, so that the user's own server still refuses to run real
			// agents unconfined.
			a.warnf("This machine has no sandbox (`%s doctor` says how to get one). The demo alone goes on without.", a.program)
			a.api.Home = home.Dir(filepath.Join(filepath.Dir(repo), "server"))
			a.program = "DISPATCH_HOME=" + shellQuote(string(a.api.Home)) + " " + a.program
			if err := a.ensureServer(ctx, "DISPATCH_SANDBOX=off", "DISPATCH_LISTEN=", "DISPATCH_DATABASE_URL=", "DISPATCH_TEMPORAL_ADDRESS="); err != nil {
				return err
			}
		}
		if err := a.playDemo(ctx, repo); err != nil {
			return err
		}
		a.hintf("For real work, set ANTHROPIC_API_KEY or OPENAI_API_KEY, and: %s run -C ~/your/repo \"…\"", usualProgram)
		return nil
	})
}

// sampleRepo makes the demo's repo in a new folder of the data folder, and returns its path.
func (a *app) sampleRepo(ctx context.Context) (string, error) {
	if err := a.api.Home.Create(); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(string(a.api.Home), "demo-")
	if err != nil {
		return "", fmt.Errorf("make the demo's folder: %w", err)
	}
	repo := filepath.Join(dir, "slug")
	return repo, demo.Repo(ctx, repo)
}

// playDemo serves the scripted model from this process, and watches a run that uses it.
func (a *app) playDemo(ctx context.Context, repo string) error {
	model, err := demo.Model()
	if err != nil {
		return err
	}
	defer model.Close()
	accepted, err := client.Post[run.Log](ctx, a.api, "runs", api.Submission{
		Request: run.Request{
			Prompt: demo.Task,
			Repos:  []run.Source{{Location: repo}},
			Choice: run.Choice{Adapter: run.Builtin, Model: "anthropic/scripted-demo"},
		},
		Caller: api.Caller{
			Keys:     credential.Set{{Provider: run.Anthropic, BaseURL: model.URL, Key: "scripted"}},
			CoAuthor: gitUser(ctx, nil),
		},
	})
	if err != nil {
		return err
	}
	return a.watch(ctx, accepted, watchOptions{})
}
