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

	"github.com/dispatch/dispatch/internal/platform/version"
	"github.com/dispatch/dispatch/worker"
)

// maintenance is what `dispatch backup FILE` and `dispatch restore FILE` have this program do in place of serving.
var maintenance = map[string]func(context.Context, worker.Config, string) error{"backup": worker.Backup, "restore": worker.Restore}

func main() {
	args, job := os.Args[1:], worker.Run
	if len(args) >= 2 && maintenance[args[0]] != nil {
		do, file := maintenance[args[0]], args[1]
		args, job = args[2:], func(ctx context.Context, config worker.Config) error { return do(ctx, config, file) }
	}
	config, err := worker.Configure(args, os.Stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if errors.Is(err, worker.ErrVersion) {
		fmt.Println("dispatchd", version.String())
		return
	}
	exitOn(err, 2)
	slog.SetDefault(config.Logger(os.Stderr))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	exitOn(job(ctx, config), 1)
}

func exitOn(err error, code int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "dispatchd:", err)
		os.Exit(code)
	}
}
