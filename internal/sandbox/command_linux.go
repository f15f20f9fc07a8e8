package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Command describes an agent's process for the shim to start.
type Command struct {
	// Argv, Env and Dir are the agent's own. Env holds secrets.
	Argv []string `json:"argv"`
	Env  []string `json:"env"`
	Dir  string   `json:"dir"`
	// Launcher starts dispatch-shim as the first process of a sandbox. It is empty when the sandbox is off.
	Launcher []string `json:"launcher,omitempty"`
	// Shared lists the policy's paths.
	Shared []string `json:"shared,omitempty"`
}

// Exposes reports whether the command's sandbox mounts path or a folder above it.
func (c Command) Exposes(path string) bool {
	path = resolved(path)
	return slices.ContainsFunc(c.Shared, func(top string) bool { return within(resolved(top), path) })
}

// Wrap describes argv under the policy.
func (s *Sandbox) Wrap(p Policy, argv []string) (Command, error) {
	if p.Terminal {
		return Command{}, errors.New("a process behind the shim has no terminal")
	}
	command, err := s.describe(p, argv)
	if err != nil || !s.Enabled() {
		return command, err
	}
	if s.config.Shim == "" {
		return Command{}, errors.New("the path of dispatch-shim is not configured")
	}
	const shim = ownFolder + "/dispatch-shim"
	command.Shared = p.paths()
	// There is no --die-with-parent: the init sees its shim die, and is the last of the sandbox to go.
	command.Launcher = slices.Concat(
		[]string{s.bwrap, "--new-session", "--as-pid-1", "--ro-bind", s.config.Shim, shim},
		s.arguments(p), []string{"--", shim})
	return command, nil
}

// Command returns a short synchronous command under the policy, with no gateway. It ends with ctx.
func (s *Sandbox) Command(ctx context.Context, p Policy, argv ...string) (*exec.Cmd, error) {
	command, err := s.describe(p, argv)
	if err != nil {
		return nil, err
	}
	var cmd *exec.Cmd
	if s.Enabled() {
		if cmd, err = s.confined(ctx, p, command); err != nil {
			return nil, err
		}
	} else {
		cmd = exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir = command.Dir
	}
	if !p.Terminal {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Cancel = func() error {
			if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
				return err
			}
			return os.ErrProcessDone
		}
	}
	cmd.Env = command.Env
	cmd.WaitDelay = 10 * time.Second
	return cmd, nil
}

func (s *Sandbox) confined(ctx context.Context, p Policy, command Command) (*exec.Cmd, error) {
	session := []string{"--new-session"}
	var files []*os.File
	if p.Terminal {
		// The garbage collector closes the file: the caller owns the command's life.
		filter, err := s.openTerminalFilter()
		if err != nil {
			return nil, err
		}
		session, files = []string{"--seccomp", "3"}, []*os.File{filter}
	}
	args := slices.Concat(session, s.arguments(p), []string{"--die-with-parent", "--chdir", command.Dir, "--"}, command.Argv)
	cmd := exec.CommandContext(ctx, s.bwrap, args...)
	cmd.Dir, cmd.ExtraFiles = "/", files
	return cmd, nil
}

func (s *Sandbox) describe(p Policy, argv []string) (Command, error) {
	if len(argv) == 0 {
		return Command{}, errors.New("no command to run")
	}
	if err := p.prepare(); err != nil {
		return Command{}, err
	}
	return Command{Argv: argv, Env: s.environment(p), Dir: cmp.Or(p.Dir, "/")}, nil
}

// SealDescriptors keeps the files that this process inherited, such as a launcher's locks and sockets, from passing
// on to its children, where they would reach through any sandbox.
func SealDescriptors() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}
