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

	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/family"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/observer"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

const (
	setupTimeout = time.Minute
	maxLimitHits = 100
)

// lockHandle is a package variable so that the garbage collector never closes it.
var lockHandle *os.File

// agent is the supervisor's hold on the init and all that runs below it.
type agent struct {
	pipes
	cmd        *exec.Cmd
	pid        int
	control    *os.File
	reports    *json.Decoder
	terminate  sync.Once
	orders     chan order
	accountant accountant
	hits       int
	// records has room for all of a run, so a full disk never holds up the init. It is closed after the last.
	records chan journal.Record
	// ended gets the exit once no process is left.
	ended chan journal.Exit
	// reported gets the exit that the init saw, or nil.
	reported chan *journal.Exit
}

// launch returns once the agent's program is running. On an error no process is left.
func launch(spec shim.Spec) (*agent, error) {
	a, err := startInit(spec)
	if err != nil {
		return nil, err
	}
	timeout := time.AfterFunc(setupTimeout, a.kill)
	defer timeout.Stop()
	var started report
	running := json.NewEncoder(a.control).Encode(spec) == nil && a.reports.Decode(&started) == nil && started.Error == ""
	go a.follow()
	if running {
		go a.sendOrders()
		if started.Warning != "" {
			fmt.Fprintln(os.Stderr, started.Warning)
		}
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
	for range a.records { //nolint:revive // the channel is closed once the cgroup has been removed
	}
	complaint, err := io.ReadAll(a.stderr)
	reason := cmp.Or(started.Error, strings.TrimSpace(string(complaint)), "the sandbox did not start: "+a.cmd.ProcessState.String())
	return nil, errors.Join(errors.New(reason), err)
}

func startInit(spec shim.Spec) (*agent, error) {
	launcher := spec.Command.Launcher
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
	newInit := func() *exec.Cmd {
		cmd := exec.Command(launcher[0], append(launcher[1:], "init")...)
		cmd.Env = family.Marked(os.Environ())
		cmd.ExtraFiles = []*os.File{lockHandle, childControl}
		// Its own session lets the init outlive a kill of the supervisor's group, and clean up.
		proc.Detach(cmd)
		return cmd
	}
	a := &agent{
		control: control, reports: json.NewDecoder(control), orders: make(chan order, 4),
		accountant: accountant{limits: spec.Command.Limits, entry: usage.Entry{Host: spec.Host}},
		records:    make(chan journal.Record, observer.MaxDenials+maxLimitHits+1),
		reported:   make(chan *journal.Exit, 1), ended: make(chan journal.Exit, 1),
	}
	if spec.Cgroup != "" {
		a.cmd = newInit()
		if a.pipes, a.accountant.group, err = startInCgroup(a.cmd, spec); err == nil {
			return a, nil
		}
		fmt.Fprintln(os.Stderr, "the run has no cgroup, so the shim alone enforces its limits:", err)
	}
	a.cmd = newInit()
	if a.pipes, err = startPiped(a.cmd); err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return a, nil
}

// follow turns the reports that come after the first into records, until no process of the run is left.
func (a *agent) follow() {
	defer close(a.records)
	reports := make(chan report)
	go a.readReports(reports)
	for reports != nil {
		var recheck <-chan time.Time
		if a.accountant.needsRechecks() {
			recheck = time.After(recheckInterval)
		}
		select {
		case next, open := <-reports:
			if !open {
				reports = nil
				continue
			}
			a.take(next)
		case <-recheck:
		}
		if excess, over := a.accountant.excess(); over {
			a.order(order{Shed: &excess})
		}
		a.addHits(a.accountant.kernelHits(false)...)
	}
	exit := <-a.ended
	a.addHits(a.accountant.kernelHits(exit.Signal == "SIGKILL")...)
	a.records <- journal.Record{Kind: journal.KindResources, Resources: a.accountant.finish()}
}

func (a *agent) readReports(to chan<- report) {
	defer close(to)
	for {
		var next report
		if a.reports.Decode(&next) != nil || next.Exit != nil {
			a.reported <- next.Exit
			return
		}
		to <- next
	}
}

func (a *agent) take(next report) {
	switch {
	case next.Denial != nil:
		a.records <- journal.Record{Kind: journal.KindDenial, Denial: next.Denial}
	case next.Limit != nil:
		a.addHits(*next.Limit)
	case next.Sample != nil:
		a.accountant.record(*next.Sample)
	}
}

// addHits ends a run that keeps hitting its limits, which also bounds these records.
func (a *agent) addHits(hits ...journal.LimitHit) {
	for _, hit := range hits {
		a.hits++
		if a.hits > maxLimitHits {
			return
		}
		if a.hits == maxLimitHits {
			hit.Text, hit.Fatal = fmt.Sprintf("Dispatch ended the agent: the run hit its limits %d times. The last time: %s", a.hits, hit.Text), true
			a.stop(ownGrace)
		}
		a.records <- journal.Record{Kind: journal.KindLimit, Limit: &hit}
	}
}

// order never waits for the init, which may be short of CPU. An order that finds the queue full is dropped.
func (a *agent) order(next order) {
	select {
	case a.orders <- next:
	default:
	}
}

func (a *agent) sendOrders() {
	for next := range a.orders {
		_ = json.NewEncoder(a.control).Encode(next) // fails only if the init has ended
	}
}

// expectWork has the monitor look sooner than it does while the agent is idle.
func (a *agent) expectWork() { a.order(order{Wake: true}) }

// stop may be called again; the earliest deadline holds. Errors only say that the init has ended already.
func (a *agent) stop(grace time.Duration) {
	a.terminate.Do(func() { _ = json.NewEncoder(a.control).Encode(order{Stop: true}) })
	time.AfterFunc(grace, a.kill)
}

func (a *agent) kill() { _ = a.cmd.Process.Kill() }

// wait returns when no process of the run is left.
func (a *agent) wait() (exit journal.Exit) {
	defer func() { a.ended <- exit }()
	_ = a.cmd.Wait() // The status is in ProcessState.
	family.KillDescendants(a.pid)
	a.stdout.finish()
	a.stderr.finish()
	if reported := <-a.reported; reported != nil {
		return *reported
	}
	if status, ok := a.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitOf(status)
	}
	// The init died without a word, and took the agent with it.
	return exitOf(syscall.WaitStatus(syscall.SIGKILL))
}
