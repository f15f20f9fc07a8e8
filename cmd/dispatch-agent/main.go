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

// stopGrace is how long a signalled agent may take to end its tools.
const stopGrace = time.Second

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "dispatch-agent takes no arguments: dispatchd starts it. Use `dispatch run`.")
		os.Exit(2)
	}
	os.Exit(serve())
}

func serve() int {
	const terminated = 128 + int(syscall.SIGTERM)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// The harness may be blocked on stdin or stdout, which no context interrupts.
	context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, func() { os.Exit(terminated) }) })
	if err := (harness.Harness{}).Serve(ctx, os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "dispatch-agent:", err)
		return 1
	}
	if ctx.Err() != nil {
		return terminated
	}
	return 0
}
