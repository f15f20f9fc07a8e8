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

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/door"
	"github.com/dispatch/dispatch/internal/sandbox/shim/family"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/observer"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

const (
	setupTimeout = time.Minute
	maxLimitHits = 100
	// maxServiceReports allows for each service to start, get ready and end.
	maxServiceReports = 3 * run.MaxServices
)

// lockHandle is the run's lock. It is a package variable so that the garbage collector never closes it.
var lockHandle *os.File

// agent is the supervisor's handle on the init, and through it on all the processes of the run.
type agent struct {
	pipes
	cmd        *exec.Cmd
	pid        int
	control    *os.File
	reports    *json.Decoder
	terminate  sync.Once
	commands   chan initCommand
	accountant accountant
	hits       int
	// records carries the denials, limit hits and resource usage to the journal, and is closed after the last. It has room
	// for all that a run can produce, so a full disk never blocks the init.
	records chan journal.Record
	// ended receives the exit once no process is left.
	ended chan journal.Exit
	// reported receives the exit that the init reported, or nil if the init died first.
	reported chan *journal.Exit
}

// launch starts the init, and returns once the agent's program is running, or its services are starting.
// After an error, no process is left.
func launch(spec shim.Spec, dir string) (*agent, error) {
	doorFile, err := door.Listen(shim.DoorPath(dir))
	if err != nil {
		return nil, err
	}
	defer doorFile.Close()
	spec.Command.Surroundings.DoorFD = doorFD

	a, err := startInit(spec, doorFile)
	if err != nil {
		return nil, err
	}
	timeout := time.AfterFunc(setupTimeout, a.kill)
	defer timeout.Stop()
	var started report
	running := false
	if json.NewEncoder(a.control).Encode(spec) == nil && a.reports.Decode(&started) == nil {
		running = started.Error == ""
	}
	go a.follow()
	if running {
		go a.sendCommands()
		if started.Warning != "" {
			fmt.Fprintln(os.Stderr, started.Warning)
		}
		if started.Unobserved != "" {
			fmt.Fprintln(os.Stderr, "denied writes are not observed:", started.Unobserved)
		}
		a.pid = started.PID
		if len(spec.Command.Launcher) > 0 {
			// The pid that the init reported is valid only inside the sandbox's namespace.
			a.pid = a.cmd.Process.Pid
		}
		return a, nil
	}
	a.kill()
	a.wait()
	// The channel is closed once the cgroup has been removed.
	for range a.records {
	}
	complaint, err := io.ReadAll(a.stderr)
	reason := cmp.Or(started.Error, strings.TrimSpace(string(complaint)), "the sandbox did not start: "+a.cmd.ProcessState.String())
	return nil, errors.Join(errors.New(reason), err)
}

// startInit starts `dispatch-shim init`, inside the sandbox and in a new cgroup where the host has those.
func startInit(spec shim.Spec, doorFile *os.File) (*agent, error) {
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
	// The supervisor starts no other process, so nothing can inherit these descriptors before they are marked.
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	control := os.NewFile(uintptr(pair[0]), "init")
	childControl := os.NewFile(uintptr(pair[1]), "supervisor")
	defer childControl.Close()
	lockHandle = os.NewFile(lockFD, wire.LockFile)
	newInit := func() *exec.Cmd {
		cmd := exec.Command(launcher[0], append(launcher[1:], "init")...)
		cmd.Env = family.Marked(os.Environ())
		cmd.ExtraFiles = []*os.File{lockHandle, childControl, doorFile}
		// With its own session, the init survives a kill of the supervisor's process group, and can then clean up.
		proc.Detach(cmd)
		return cmd
	}
	a := &agent{
		control:    control,
		reports:    json.NewDecoder(control),
		commands:   make(chan initCommand, 4),
		accountant: accountant{limits: spec.Command.Limits, entry: usage.Entry{Host: spec.Host}},
		records:    make(chan journal.Record, observer.MaxDenials+maxLimitHits+maxServiceReports+1),
		reported:   make(chan *journal.Exit, 1),
		ended:      make(chan journal.Exit, 1),
	}
	if spec.Cgroup != "" {
		a.cmd = newInit()
		a.pipes, a.accountant.group, err = startInCgroup(a.cmd, spec)
		if err == nil {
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

// follow turns the init's reports, after the first, into journal records, and checks the run against the host's total. It
// returns when no process of the run is left.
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
			a.handleReport(next)
		case <-recheck:
		}
		if excess, over := a.accountant.excess(); over {
			a.enqueue(initCommand{Shed: &excess})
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

func (a *agent) handleReport(next report) {
	switch {
	case next.Denial != nil:
		a.records <- journal.Record{Kind: journal.KindDenial, Denial: next.Denial}
	case next.Limit != nil:
		a.addHits(*next.Limit)
	case next.Service != nil:
		a.records <- journal.Record{Kind: journal.KindService, Service: next.Service}
	case next.Sample != nil:
		a.accountant.record(*next.Sample)
	}
}

// addHits records limit hits. It ends a run that reaches maxLimitHits, which also bounds the number of these records.
func (a *agent) addHits(hits ...journal.LimitHit) {
	for _, hit := range hits {
		a.hits++
		if a.hits > maxLimitHits {
			return
		}
		if a.hits == maxLimitHits {
			hit.Text = fmt.Sprintf("Dispatch ended the agent: the run hit its limits %d times. The last time: %s", a.hits, hit.Text)
			hit.Fatal = true
			a.stop(ownGrace)
		}
		a.records <- journal.Record{Kind: journal.KindLimit, Limit: &hit}
	}
}

// enqueue queues a command for the init. It never waits, since the init may be starved of CPU. If the queue is full, the
// command is dropped.
func (a *agent) enqueue(next initCommand) {
	select {
	case a.commands <- next:
	default:
	}
}

func (a *agent) sendCommands() {
	for next := range a.commands {
		// This fails only if the init has ended.
		_ = json.NewEncoder(a.control).Encode(next)
	}
}

// expectWork tells the monitor that the agent has been given input, so that it stops sampling at its idle pace.
func (a *agent) expectWork() { a.enqueue(initCommand{Wake: true}) }

// stop has the agent sent SIGTERM, and kills the run after grace. If it is called again, the earliest deadline holds. It
// ignores errors, which only mean that the init has ended already.
func (a *agent) stop(grace time.Duration) {
	a.terminate.Do(func() { _ = json.NewEncoder(a.control).Encode(initCommand{Stop: true}) })
	time.AfterFunc(grace, a.kill)
}

func (a *agent) kill() { _ = a.cmd.Process.Kill() }

// wait returns the agent's exit, once no process of the run is left.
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
	// The init died without reporting an exit, and the agent was killed with it.
	return exitOf(syscall.WaitStatus(syscall.SIGKILL))
}
