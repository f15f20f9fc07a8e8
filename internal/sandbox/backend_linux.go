package sandbox

import (
	"context"
	"os"
	"os/exec"
	"slices"
)

const (
	backend = "bubblewrap"
	// namespaces is true because each sandbox has its own network namespace, and its own /tmp.
	namespaces  = true
	descriptors = "/proc/self/fd"
	shimInside  = ownFolder + "/dispatch-shim"
)

const remedy = "Install bubblewrap (`apt install bubblewrap` or `dnf install bubblewrap`) and allow unprivileged user " +
	"namespaces: where AppArmor restricts them, as on Ubuntu, `dispatch doctor` says what to do; elsewhere check the sysctls " +
	"kernel.unprivileged_userns_clone and user.max_user_namespaces. To run agents unconfined, use `--sandbox off`"

func findBackend() (string, error) { return exec.LookPath("bwrap") }

func systemEnv(_, _ string) []string { return nil }

func (s *Sandbox) wrap(p Policy, command Command) (Command, error) {
	if s.config.Shim == "" {
		return Command{}, errNoShim
	}
	// --die-with-parent is left out on purpose. The init notices when its supervisor dies, kills everything else in the
	// sandbox, and only then exits and releases the run's lock.
	command.Launcher = slices.Concat(
		[]string{s.program, "--new-session", "--as-pid-1", "--ro-bind", s.config.Shim, shimInside},
		s.arguments(p), []string{"--", shimInside})
	return command, nil
}

// confined returns the bwrap command for Sandbox.Command. With useShim, it runs under `dispatch-shim limit`.
func (s *Sandbox) confined(ctx context.Context, p Policy, command *Command, useShim bool) (*exec.Cmd, error) {
	session := []string{"--new-session"}
	var files []*os.File
	if p.Terminal {
		// The caller decides when the command starts, so this file cannot be closed here. The garbage collector closes it.
		filter, err := s.openTerminalFilter()
		if err != nil {
			return nil, err
		}
		session = []string{"--seccomp", "3"} // 3 is the descriptor of the first of ExtraFiles.
		files = []*os.File{filter}
	}
	if useShim {
		if s.config.Shim == "" {
			return nil, errNoShim
		}
		var err error
		if command.Argv, err = underShim(shimInside, command.Bounds, command.Argv); err != nil {
			return nil, err
		}
		session = append(session, "--as-pid-1", "--ro-bind", s.config.Shim, shimInside)
	}
	args := slices.Concat(session, s.arguments(p), []string{"--die-with-parent", "--chdir", command.Dir, "--"}, command.Argv)
	cmd := exec.CommandContext(ctx, s.program, args...)
	cmd.Dir = "/"
	cmd.ExtraFiles = files
	return cmd, nil
}

// memoryFolders returns the sandbox's mounts whose files take up memory. /dev is one, because it holds /dev/shm.
func (s *Sandbox) memoryFolders(p Policy) []string {
	if s.tempIsTmp(p) {
		return []string{"/dev"}
	}
	return []string{"/dev", "/tmp"}
}
