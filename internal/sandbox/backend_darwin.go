package sandbox

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
)

const (
	backend     = "seatbelt"
	namespaces  = false
	descriptors = "/dev/fd"
)

const remedy = "Seatbelt does not nest, so start dispatchd outside any other sandbox. To run agents unconfined, use `--sandbox off`"

// systemFolders are readable in every sandbox. They leave out /System/Volumes/Data, which is a second path to every user's
// files.
var systemFolders = []string{
	"/usr", "/bin", "/sbin", "/nix/store", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
	"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java",
}

// settings are the single files and folders that programs need from places such as /etc, which may also hold secrets.
var settings = []string{
	"/etc/hosts", "/etc/passwd", "/etc/group", "/etc/protocols", "/etc/services", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf",
	"/var/select", "/var/db/timezone", "/var/db/dyld", "/Library/Preferences/com.apple.dt.Xcode.plist",
	"/opt/homebrew/etc/gitconfig", "/opt/homebrew/etc/ca-certificates", "/opt/homebrew/etc/openssl@3/openssl.cnf",
}

func init() {
	sharedFolders = append(sharedFolders, "/Users", "/Volumes", "/private/tmp", "/private/var/tmp", "/private/var/folders")
	reservedFolders = append(reservedFolders, "/private/etc", "/System/Volumes/Data")
}

// findBackend returns the path of sandbox-exec. It does not search the PATH, where a program of that name might confine
// nothing.
func findBackend() (string, error) { return exec.LookPath("/usr/bin/sandbox-exec") }

func (s *Sandbox) buildView() error {
	// The system's git and compilers are stubs that start those of an Xcode, whose folder may have a version in its name.
	xcodes, err := filepath.Glob("/Applications/Xcode*.app")
	if err != nil {
		return err
	}
	for _, path := range slices.Concat(systemFolders, xcodes, settings) {
		if exists(path) {
			s.view.add(bindReadOnly, resolved(path), resolved(path))
		}
	}
	s.view.addToolchains()
	s.view.blanks = []string{"/usr/local/etc/npmrc"}
	return nil
}

// systemEnv moves xcrun's cache into the temp folder. The system's git and compilers start through xcrun, and complain
// each time if it cannot write that cache.
func systemEnv(_, temp string) []string {
	return []string{"xcrun_db=" + filepath.Join(temp, "xcrun_db")}
}

// wrap confines only the agent. Its init and the bridge stay outside the sandbox, where the agent cannot signal them.
func (s *Sandbox) wrap(p Policy, command Command) (Command, error) {
	args, err := seatbeltArguments(s.view, p, resolved)
	command.Surroundings.Confine = slices.Concat([]string{s.program}, args, []string{"--"})
	command.Argv = slices.Concat(command.Surroundings.Confine, command.Argv)
	return command, err
}

func (s *Sandbox) confined(ctx context.Context, p Policy, command *Command, _ bool) (*exec.Cmd, error) {
	wrapped, err := s.wrap(p, *command)
	if err != nil {
		return nil, err
	}
	*command = wrapped
	cmd := exec.CommandContext(ctx, s.program, command.Argv[1:]...)
	cmd.Dir = command.Dir
	return cmd, nil
}

func (*Sandbox) memoryFolders(Policy) []string { return nil }
