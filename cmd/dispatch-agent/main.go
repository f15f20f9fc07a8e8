// Command dispatch-agent is Dispatch's own coding agent. dispatchd starts it
// inside the sandbox, and talks to it over stdin and stdout.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/agent/harness"
)

const (
	// stopGrace is how long the agent may take to end its tools after a signal.
	stopGrace = time.Second
	// exitTerminated is the status with which shells report a process that SIGTERM ended.
	exitTerminated = 128 + int(syscall.SIGTERM)
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "dispatch-agent takes no arguments: dispatchd starts it. Use `dispatch run`.")
		os.Exit(2)
	}
	os.Exit(serve())
}

// serve runs the agent until its stdin closes or a signal arrives, and returns the exit status.
func serve() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// The harness may be blocked on stdin or stdout, which no context can interrupt. So exit anyway once the grace is over.
	context.AfterFunc(ctx, func() {
		time.Sleep(stopGrace)
		os.Exit(exitTerminated)
	})
	if err := (harness.Harness{}).Serve(ctx, os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "dispatch-agent:", err)
		return 1
	}
	if ctx.Err() != nil {
		return exitTerminated
	}
	return 0
}
