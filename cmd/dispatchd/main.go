// Command dispatchd is the Dispatch server.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/dispatch/dispatch/internal/host/landing"
	"github.com/dispatch/dispatch/internal/platform/version"
	"github.com/dispatch/dispatch/worker"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == landing.Argument {
		if err := landing.Main(); err != nil {
			exit(exitFailure, err)
		}
		return
	}
	job, flags := chooseJob(os.Args[1:])
	config, err := worker.Configure(flags, os.Stdout)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return
	case errors.Is(err, worker.ErrVersion):
		fmt.Println("dispatchd", version.String())
		return
	case err != nil:
		exit(exitUsage, err)
	}
	slog.SetDefault(config.Logger(os.Stderr))

	ctx, stopCatching := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts an orderly shutdown. Signals are then no longer caught, so a second one ends the process at once.
	context.AfterFunc(ctx, stopCatching)
	if err := job(ctx, config); err != nil {
		exit(exitFailure, err)
	}
}

// chooseJob returns what the arguments ask this program to do, and the flags among them. That is to serve, unless they begin
// with "backup FILE" or "restore FILE", which is how `dispatch backup` and `dispatch restore` call it.
func chooseJob(args []string) (job func(context.Context, worker.Config) error, flags []string) {
	if len(args) < 2 {
		return worker.Run, args
	}
	command, file := args[0], args[1]
	switch command {
	case "backup":
		return func(ctx context.Context, config worker.Config) error { return worker.Backup(ctx, config, file) }, args[2:]
	case "restore":
		return func(ctx context.Context, config worker.Config) error { return worker.Restore(ctx, config, file) }, args[2:]
	}
	return worker.Run, args
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "dispatchd:", err)
	os.Exit(code)
}
