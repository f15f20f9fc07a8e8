package sandbox

import (
	"context"
	"os"
	"os/exec"
	"slices"
)

const (
	backend = "bubblewrap"
	// namespaces says that each sandbox has a loopback and a /tmp of its own.
	namespaces  = true
	descriptors = "/proc/self/fd"
	shimInside  = ownFolder + "/dispatch-shim"
)

const remedy = "Install bubblewrap (`apt install bubblewrap` or `dnf install bubblewrap`) and allow unprivileged user " +
	"namespaces: on Ubuntu 23.10 and later give bwrap an AppArmor profile with `userns,` or run " +
	"`sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere check the sysctls " +
	"kernel.unprivileged_userns_clone and user.max_user_namespaces. To run agents unconfined, use `--sandbox off`"

func findBackend() (string, error) { return exec.LookPath("bwrap") }

func systemEnv(_, _ string) []string { return nil }

func (s *Sandbox) wrap(p Policy, command Command) (Command, error) {
	if s.config.Shim == "" {
		return Command{}, errNoShim
	}
	// There is no --die-with-parent: the init sees its shim die, and is the last of the sandbox to go.
	command.Launcher = slices.Concat(
		[]string{s.program, "--new-session", "--as-pid-1", "--ro-bind", s.config.Shim, shimInside},
		s.arguments(p), []string{"--", shimInside})
	return command, nil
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
	if command.limited() {
		if s.config.Shim == "" {
			return nil, errNoShim
		}
		var err error
		if command.Argv, err = belowShim(shimInside, command.Bounds, command.Argv); err != nil {
			return nil, err
		}
		session = append(session, "--as-pid-1", "--ro-bind", s.config.Shim, shimInside)
	}
	args := slices.Concat(session, s.arguments(p), []string{"--die-with-parent", "--chdir", command.Dir, "--"}, command.Argv)
	cmd := exec.CommandContext(ctx, s.program, args...)
	cmd.Dir, cmd.ExtraFiles = "/", files
	return cmd, nil
}

// memoryFolders has /dev, which holds /dev/shm.
func (s *Sandbox) memoryFolders(p Policy) []string {
	if s.tempIsTmp(p) {
		return []string{"/dev"}
	}
	return []string{"/dev", "/tmp"}
}
