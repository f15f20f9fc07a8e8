package cli

import (
	"context"
	"errors"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/home"
)

func (a *app) backupCommand() *cobra.Command {
	return command("backup FILE", "Copy the data folder to a new .tar.gz file; the server and its agents go on", func(ctx context.Context, args []string) error {
		if err := a.requireEmbeddedStores(ctx); err != nil {
			return err
		}
		if err := a.runDataFolderJob(ctx, "backup", args[0]); err != nil {
			return err
		}
		a.notef("Wrote %s. It holds the server's secrets, so keep it private.", args[0])
		return nil
	})
}

// requireEmbeddedStores fails if a running server uses an external database or Temporal. Its data folder may still
// hold the embedded ones from an earlier time, and a backup of those would look complete and be stale.
func (a *app) requireEmbeddedStores(ctx context.Context) error {
	status, err := client.Get[api.Status](ctx, a.api, "status")
	if err != nil {
		return nil // A backup needs no running server.
	}
	if status.Database != "SQLite" || status.Temporal != api.BundledTemporal {
		return run.Invalidf("a backup holds the embedded database and Temporal, and the server uses %s and %s: use their own tools",
			status.Database, status.Temporal)
	}
	return nil
}

// runDataFolderJob runs `dispatchd backup` or `dispatchd restore`, since only dispatchd knows the formats of the data folder.
func (a *app) runDataFolderJob(ctx context.Context, job, file string) error {
	if a.api.URL != "" {
		return run.Invalidf("%s works on a data folder: run it on the server's machine, with DISPATCH_HOME and without DISPATCH_URL", job)
	}
	program, err := home.Program("dispatchd")
	if err != nil {
		return err
	}
	// Cancelling would kill dispatchd. It gets Ctrl-C from the terminal itself, and then removes its partial output.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, job, file)
	cmd.Env = append(cmd.Environ(), "DISPATCH_HOME="+string(a.api.Home))
	cmd.Stderr = a.Err
	err = cmd.Run()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.Exited() {
		return exitStatus(failed.ExitCode())
	}
	return err
}
