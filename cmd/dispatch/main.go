// Command dispatch is the command-line client of Dispatch.
package main

import (
	"context"
	"os"

	"github.com/dispatch/dispatch/internal/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args, cli.System{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv}))
}
