//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// measureAs runs this program again as another user. That user gets copies of the programs, since root's folders may be closed to it.
func measureAs(name, bin, dir string, rows []string) {
	if os.Getuid() != 0 {
		check(errors.New("only root can measure as another user: leave out -user"))
	}
	account := must(user.Lookup(name))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	own := must(filepath.Abs(must(os.MkdirTemp(dir, "dispatch-bench-"))))
	defer remove(own)

	programs := filepath.Join(own, "bin")
	check(os.Mkdir(programs, 0o700))
	for _, program := range must(filepath.Glob(filepath.Join(bin, "dispatch*"))) {
		output(exec.Command("cp", program, programs))
	}
	self := filepath.Join(own, "bench")
	output(exec.Command("cp", must(os.Executable()), self))
	toolchain := filepath.Join(own, "go")
	output(exec.Command("cp", "-RL", output(exec.Command("go", "env", "GOROOT")), toolchain))
	output(exec.Command("chown", "-R", account.Uid+":"+account.Gid, own))

	cmd := exec.CommandContext(ctx, self, append([]string{"-bin", programs, "-dir", own}, rows...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Dir = own
	cmd.Env = []string{"PATH=" + filepath.Join(toolchain, "bin") + ":/usr/local/bin:/usr/bin:/bin", "HOME=" + own}
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	identity := syscall.Credential{Uid: uint32(must(strconv.Atoi(account.Uid))), Gid: uint32(must(strconv.Atoi(account.Gid)))}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &identity}
	check(cmd.Run())
}
