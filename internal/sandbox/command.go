package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
)

// Command describes an agent's process for the shim to start.
type Command struct {
	// Argv, Env and Dir are the agent's own. Env holds secrets.
	Argv []string `json:"argv"`
	Env  []string `json:"env"`
	Dir  string   `json:"dir"`
	// Launcher is the command line that starts dispatch-shim as the first process of a sandbox. Only bubblewrap needs one.
	Launcher []string `json:"launcher,omitempty"`
	// Gateway is copied from the Policy.
	Gateway string `json:"gateway,omitempty"`
	// Shared lists all the paths that the Policy mounts.
	Shared []string `json:"shared,omitempty"`
	Bounds
	Surroundings Surroundings `json:"surroundings,omitzero"`
}

// Exposes reports whether the command's sandbox mounts path or a folder above it.
func (c Command) Exposes(path string) bool {
	path = resolved(path)
	return slices.ContainsFunc(c.Shared, func(top string) bool { return within(resolved(top), path) })
}

// Wrap returns the Command with which the shim runs argv under the policy. It is for agents, which outlive the server.
func (s *Sandbox) Wrap(p Policy, argv []string) (Command, error) {
	if p.Terminal {
		return Command{}, errors.New("a process behind the shim has no terminal")
	}
	p, err := s.withServiceFolders(p)
	if err != nil {
		return Command{}, err
	}
	command, err := s.describe(p, argv)
	if err != nil {
		return command, err
	}
	command.Env = mergeEnv(command.Env, p.UserEnv)
	if !s.Enabled() {
		return command, nil
	}
	command.Shared = p.paths()
	return s.wrap(p, command)
}

// Command returns an exec.Cmd that runs argv under the policy. It is for commands that the server waits for, and is killed
// when ctx ends.
func (s *Sandbox) Command(ctx context.Context, p Policy, argv ...string) (*exec.Cmd, error) {
	p, err := s.withServiceFolders(p)
	if err != nil {
		return nil, err
	}
	command, err := s.describe(p, argv)
	if err != nil {
		return nil, err
	}
	useShim := (p.Limits != run.ResourceLimits{} || p.needsShim()) && runtime.GOOS != "windows"
	var cmd *exec.Cmd
	if s.Enabled() {
		if cmd, err = s.confined(ctx, p, &command, useShim); err != nil {
			return nil, err
		}
	} else {
		cmd = exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir = command.Dir
	}
	// With bubblewrap, confined has already put the shim inside the sandbox. Otherwise it goes around the command.
	if useShim && !s.OwnNetwork() {
		if cmd.Args, err = underShim(s.config.Shim, command.Bounds, cmd.Args); err != nil {
			return nil, err
		}
		cmd.Path = s.config.Shim
	}
	if !p.Terminal {
		proc.CancelAsGroup(cmd, syscall.SIGKILL)
	}
	cmd.WaitDelay = 10 * time.Second
	if !useShim {
		cmd.Env = mergeEnv(command.Env, p.UserEnv)
		return cmd, nil
	}

	if p.Door != nil {
		const firstExtraFD = 3
		command.Surroundings.DoorFD = firstExtraFD + len(cmd.ExtraFiles)
		cmd.ExtraFiles = append(cmd.ExtraFiles, p.Door)
	}
	forShim, err := shimVariables(command.Surroundings, p.UserEnv)
	cmd.Env = slices.Concat(command.Env, forShim)
	return cmd, err
}

func (s *Sandbox) describe(p Policy, argv []string) (Command, error) {
	if len(argv) == 0 {
		return Command{}, errors.New("no command to run")
	}
	if len(p.Substitutes) > 0 && !s.CanSubstitute() {
		return Command{}, errors.New("this sandbox has no mounts, so it cannot show one folder in place of another")
	}
	if err := p.prepare(); err != nil {
		return Command{}, err
	}
	return Command{Argv: argv, Env: s.environment(p), Dir: cmp.Or(p.Alias.Inside(p.Dir), "/"), Gateway: p.Gateway, Bounds: s.bounds(p), Surroundings: p.Surroundings}, nil
}
