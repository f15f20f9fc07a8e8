// Command dispatch-shim owns one agent's process on behalf of dispatchd, and is the first process of its sandbox.
package main

import (
	"fmt"
	"os"

	"github.com/dispatch/dispatch/internal/sandbox/shim/supervisor"
)

func main() {
	if err := supervisor.Main(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dispatch-shim:", err)
		os.Exit(1)
	}
}
