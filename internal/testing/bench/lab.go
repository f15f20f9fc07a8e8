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

// patience turns a row that hangs into a failure.
const patience = 20 * time.Minute

// lab is one row's folder, and what must be undone when the row ends.
type lab struct {
	ctx context.Context
	// shared holds the repos, which outlast the row.
	bin, shared, dir string
	undo             []func()
}

func newLab(ctx context.Context, bin, shared, name string) *lab {
	ctx, cancel := context.WithTimeout(ctx, patience)
	l := &lab{ctx: ctx, bin: bin, shared: shared, dir: filepath.Join(shared, name)}
	check(os.Mkdir(l.dir, 0o700))
	l.undo = []func(){cancel, func() { remove(l.dir) }}
	return l
}

// remove deletes many files at once, since a disk that discards freed blocks makes each deletion wait.
func remove(dir string) {
	output(exec.Command("sh", "-c", `find "$0" -xdev -type f -print0 | xargs -0 -P 32 -n 500 rm -f; rm -rf "$0"`, dir))
}

func (l *lab) later(undo func()) { l.undo = append(l.undo, undo) }

func (l *lab) close() {
	var failures error
	for _, undo := range slices.Backward(l.undo) {
		failures = errors.Join(failures, attempt(undo))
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

// command runs with none of the user's settings or keys.
func (l *lab) command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.userHome(), "USER=bench"}
	return cmd
}

func (l *lab) userHome() string {
	return l.fixture("user", func(dir string) {
		const settings = "[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
		check(os.WriteFile(filepath.Join(dir, ".gitconfig"), []byte(settings), 0o600))
	})
}

func (l *lab) git(dir string, args ...string) string { return output(l.command(dir, "git", args...)) }

// output runs a command that has to succeed.
func output(cmd *exec.Cmd) string {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%q: %w: %s", cmd.Args, err, exit.Stderr)
	}
	return strings.TrimSpace(string(must(out, err)))
}

// filesystem returns a folder on a filesystem of that kind: the lab's own if it is one, or else a loop-mounted image.
func (l *lab) filesystem(kind string) (dir string, err error) {
	if output(exec.Command("findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", l.dir)) == kind {
		return l.dir, nil
	}
	dir, image := filepath.Join(l.dir, "mount"), filepath.Join(l.dir, "image")
	check(errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(image, nil, 0o600), os.Truncate(image, 16<<30)))
	return dir, attempt(func() {
		asRoot("mkfs."+kind, "-q", image)
		asRoot("mount", "-o", "loop", image, dir)
		l.later(func() { asRoot("umount", "--lazy", dir) })
		asRoot("chown", fmt.Sprint(os.Getuid()), dir)
	})
}

func asRoot(args ...string) {
	if os.Getuid() != 0 {
		args = append([]string{"sudo", "--non-interactive"}, args...)
	}
	output(exec.Command(args[0], args[1:]...))
}
