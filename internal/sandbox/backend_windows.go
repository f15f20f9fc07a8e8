package sandbox

import (
	"context"
	"errors"
	"os/exec"
)

const (
	backend    = "none"
	namespaces = false
	remedy     = "Run Dispatch in WSL2 to have one. To run agents unconfined, use `--sandbox off`, or set DISPATCH_SANDBOX=off"
)

// errNoBackend makes Open fail unless the sandbox is turned off, so that no process is ever wrongly believed to be confined.
var errNoBackend = errors.New("there is none for Windows")

var systemFolders []string

func findBackend() (string, error) { return "", errNoBackend }

func (*Sandbox) buildView() error { return errNoBackend }

func (*Sandbox) wrap(Policy, Command) (Command, error) { return Command{}, errNoBackend }

func (*Sandbox) confined(context.Context, Policy, *Command, bool) (*exec.Cmd, error) {
	return nil, errNoBackend
}

// SealDescriptors has nothing to do: on Windows, Go gives a child only the handles that are named for it.
func SealDescriptors() error { return nil }

func (*Sandbox) memoryFolders(Policy) []string { return nil }
