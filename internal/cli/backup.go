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
		// The folder may still hold the databases of a time before the server was given others.
		if status, err := client.Get[api.Status](ctx, a.api, "status"); err == nil && (status.Database != "SQLite" || status.Temporal != api.BundledTemporal) {
			return run.Invalidf("a backup holds the embedded database and Temporal, and the server uses %s and %s: use their own tools", status.Database, status.Temporal)
		}
		if err := a.maintain(ctx, "backup", args[0]); err != nil {
			return err
		}
		a.err.line(plain, "Wrote %s. It holds the server's secrets, so keep it private.", args[0])
		return nil
	})
}

func (a *app) restoreCommand() *cobra.Command {
	return command("restore FILE", "Fill an empty data folder from a backup", func(ctx context.Context, args []string) error {
		if err := a.maintain(ctx, "restore", args[0]); err != nil {
			return err
		}
		a.err.line(plain, "Restored %s. `%s up` starts the server, and open runs and goals then go on.", a.api.Home, a.name)
		return nil
	})
}

// maintain has dispatchd do a job on the data folder, since only that program knows the data's formats.
func (a *app) maintain(ctx context.Context, job, file string) error {
	if a.api.URL != "" {
		return run.Invalidf("%s works on a data folder: run it on the server's machine, with DISPATCH_HOME and without DISPATCH_URL", job)
	}
	program, err := home.Program("dispatchd")
	if err != nil {
		return err
	}
	// Ctrl-C reaches it from the terminal, and it then clears up after itself.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, job, file)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "DISPATCH_HOME="+string(a.api.Home)), a.Err
	err = cmd.Run()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.Exited() {
		return exit(failed.ExitCode())
	}
	return err
}
