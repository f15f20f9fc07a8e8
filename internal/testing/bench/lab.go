//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// rowTimeout makes a row fail if it hangs.
const rowTimeout = 20 * time.Minute

// lab is the environment in which one row is measured: its folder, its deadline, and the clean-up to do when it ends.
type lab struct {
	ctx      context.Context
	bin      string // the folder of the built programs
	shared   string // the folder of the fixtures, which all rows share
	dir      string // this row's own folder
	cleanups []func()
}

func newLab(ctx context.Context, bin, shared, name string) *lab {
	ctx, cancel := context.WithTimeout(ctx, rowTimeout)
	l := &lab{ctx: ctx, bin: bin, shared: shared, dir: filepath.Join(shared, name)}
	check(os.Mkdir(l.dir, 0o700))
	l.cleanups = []func(){cancel, func() { remove(l.dir) }}
	return l
}

// remove deletes a folder with many processes in parallel. On a disk that discards freed blocks, each deletion has to wait.
func remove(dir string) {
	output(exec.Command("sh", "-c", `find "$0" -xdev -type f -print0 | xargs -0 -P 32 -n 500 rm -f; rm -rf "$0"`, dir))
}

// onClose registers a clean-up. They run in reverse order when the row ends.
func (l *lab) onClose(cleanup func()) { l.cleanups = append(l.cleanups, cleanup) }

func (l *lab) close() {
	var failures error
	for _, cleanup := range slices.Backward(l.cleanups) {
		failures = errors.Join(failures, attempt(cleanup))
	}
	check(failures)
}

func (l *lab) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
		check(l.ctx.Err())
	}
}

// command prepares a command that sees none of the user's settings or keys.
func (l *lab) command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.userHome(), "USER=bench"}
	return cmd
}

func (l *lab) userHome() string {
	return l.fixture("user", func(dir string) {
		const settings = "[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
		check(os.WriteFile(filepath.Join(dir, ".gitconfig"), []byte(settings), 0o600))
	})
}

func (l *lab) git(dir string, args ...string) string { return output(l.command(dir, "git", args...)) }

// output runs a command and returns what it printed. The row fails if the command does.
func output(cmd *exec.Cmd) string {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%q: %w: %s", cmd.Args, err, exit.Stderr)
	}
	check(err)
	return strings.TrimSpace(string(out))
}

// filesystem returns a folder on a filesystem of that kind: the lab's own if it is one, or else a loop-mounted image.
func (l *lab) filesystem(kind string) (dir string, err error) {
	ownKind := output(exec.Command("findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", l.dir))
	if ownKind == kind {
		return l.dir, nil
	}
	dir = filepath.Join(l.dir, "mount")
	image := filepath.Join(l.dir, "image")
	check(os.Mkdir(dir, 0o700))
	check(os.WriteFile(image, nil, 0o600))
	check(os.Truncate(image, 16<<30))
	return dir, attempt(func() {
		asRoot("mkfs."+kind, "-q", image)
		asRoot("mount", "-o", "loop", image, dir)
		l.onClose(func() { asRoot("umount", "--lazy", dir) })
		asRoot("chown", fmt.Sprint(os.Getuid()), dir)
	})
}

func asRoot(args ...string) {
	if os.Getuid() != 0 {
		args = append([]string{"sudo", "--non-interactive"}, args...)
	}
	output(exec.Command(args[0], args[1:]...))
}
