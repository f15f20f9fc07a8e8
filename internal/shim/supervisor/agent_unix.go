//go:build unix

package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/proc"
	"github.com/dispatch/dispatch/internal/shim"
	"github.com/dispatch/dispatch/internal/shim/family"
	"github.com/dispatch/dispatch/internal/shim/journal"
	"github.com/dispatch/dispatch/internal/shim/observer"
	"github.com/dispatch/dispatch/internal/shim/wire"
)

const setupTimeout = time.Minute

// lockHandle is a package variable so that the garbage collector never closes it.
var lockHandle *os.File

// agent is the supervisor's hold on the init and all that runs below it.
type agent struct {
	pipes
	cmd       *exec.Cmd
	pid       int
	control   *os.File
	reports   *json.Decoder
	terminate sync.Once
	// denials has room for all of a run, so a full disk never holds up the init. It is closed after the last report.
	denials chan journal.Denial
	// reported gets the exit that the init saw, or nil.
	reported chan *journal.Exit
}

// launch returns once the agent's program is running. On an error no process is left.
func launch(spec shim.Spec) (*agent, error) {
	a, err := startInit(spec.Command.Launcher)
	if err != nil {
		return nil, err
	}
	timeout := time.AfterFunc(setupTimeout, a.kill)
	defer timeout.Stop()
	var started report
	running := json.NewEncoder(a.control).Encode(spec) == nil && a.reports.Decode(&started) == nil && started.Error == ""
	go a.follow()
	if running {
		if started.Unobserved != "" {
			fmt.Fprintln(os.Stderr, "denied writes are not observed:", started.Unobserved)
		}
		a.pid = started.PID
		if len(spec.Command.Launcher) > 0 {
			a.pid = a.cmd.Process.Pid
		}
		return a, nil
	}
	a.kill()
	a.wait()
	complaint, err := io.ReadAll(a.stderr)
	reason := cmp.Or(started.Error, strings.TrimSpace(string(complaint)), "the sandbox did not start: "+a.cmd.ProcessState.String())
	return nil, errors.Join(errors.New(reason), err)
}

func startInit(launcher []string) (*agent, error) {
	if len(launcher) == 0 {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		launcher = []string{self}
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	// The supervisor starts nothing else, so no child can inherit them before this.
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	control, childControl := os.NewFile(uintptr(pair[0]), "init"), os.NewFile(uintptr(pair[1]), "supervisor")
	defer childControl.Close()
	lockHandle = os.NewFile(lockFD, wire.LockFile)
	cmd := exec.Command(launcher[0], append(launcher[1:], "init")...)
	cmd.Env = family.Marked(os.Environ())
	cmd.ExtraFiles = []*os.File{lockHandle, childControl}
	// Its own session lets the init outlive a kill of the supervisor's group, and clean up.
	proc.Detach(cmd)
	pipes, err := startPiped(cmd)
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return &agent{
		cmd: cmd, control: control, reports: json.NewDecoder(control), pipes: pipes,
		denials: make(chan journal.Denial, observer.MaxDenials), reported: make(chan *journal.Exit, 1),
	}, nil
}

// follow reads the reports that come after the first.
func (a *agent) follow() {
	defer close(a.denials)
	for {
		var next report
		if a.reports.Decode(&next) != nil || next.Denial == nil {
			a.reported <- next.Exit
			return
		}
		a.denials <- *next.Denial
	}
}

// stop may be called again; the earliest deadline holds. Errors only say that the init has ended already.
func (a *agent) stop(grace time.Duration) {
	a.terminate.Do(func() { _ = json.NewEncoder(a.control).Encode(wire.Stop) })
	time.AfterFunc(grace, a.kill)
}

func (a *agent) kill() { _ = a.cmd.Process.Kill() }

// wait returns when no process of the run is left.
func (a *agent) wait() journal.Exit {
	_ = a.cmd.Wait() // The status is in ProcessState.
	family.KillDescendants(a.pid)
	a.stdout.finish()
	a.stderr.finish()
	if exit := <-a.reported; exit != nil {
		return *exit
	}
	if status, ok := a.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitOf(status)
	}
	// The init died without a word, and took the agent with it.
	return exitOf(syscall.WaitStatus(syscall.SIGKILL))
}
