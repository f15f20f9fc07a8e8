package supervisor

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

// killed is the exit code that SIGKILL gives on other systems.
const killed = 128 + 9

// agent is the supervisor's handle on a job object, which does the work of an init. No process can leave the job, and all of
// them are killed when its only handle closes, as it does when the supervisor dies.
type agent struct {
	pipes
	cmd       *exec.Cmd
	pid       int
	job       windows.Handle
	terminate sync.Once
	// records receives the run's resource usage, and is then closed.
	records chan journal.Record
}

// launch returns once the agent's program is running. After an error, no process is left.
func launch(spec shim.Spec, _ string) (_ *agent, err error) {
	a := &agent{records: make(chan journal.Record, 1)}
	if a.job, err = newJob(spec.Command.Limits); err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	if a.cmd, err = prepareAgent(spec); err != nil {
		return nil, err
	}
	// The agent starts suspended, so that it cannot start a child before it is in the job.
	proc.OwnGroup(a.cmd)
	a.cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED
	if a.pipes, err = startPiped(a.cmd); err != nil {
		return nil, err
	}
	a.pid = a.cmd.Process.Pid
	held := a.cmd.Process.WithHandle(func(process uintptr) {
		if err = windows.AssignProcessToJobObject(a.job, windows.Handle(process)); err == nil {
			err = resume(process)
		}
	})
	if err := errors.Join(held, err); err != nil {
		return nil, errors.Join(fmt.Errorf("put the agent in its job object: %w", err), a.cmd.Process.Kill())
	}
	return a, nil
}

func newJob(limits run.ResourceLimits) (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	jobLimits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if limits.Memory > 0 {
		jobLimits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
		jobLimits.JobMemoryLimit = uintptr(limits.Memory)
	}
	if limits.Processes > 0 {
		jobLimits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
		jobLimits.BasicLimitInformation.ActiveProcessLimit = uint32(limits.Processes)
	}
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&jobLimits)), uint32(unsafe.Sizeof(jobLimits)))
	return job, err
}

// These are passed to Windows as plain addresses, so they must not be on a goroutine's stack, which can move.
var (
	jobLimits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	// jobCounts is a JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
	jobCounts struct {
		// user and kernel count in units of 100 ns.
		user, kernel int64
		_            [2]int64
		_, _         uint32
		active       uint32
		_            uint32
	}
)

func resume(process uintptr) error {
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(process); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// stop sends the agent Ctrl-Break, in place of SIGTERM, and kills the run after grace. If it is called again, the earliest
// deadline holds.
func (a *agent) stop(grace time.Duration) {
	a.terminate.Do(func() { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(a.pid)) })
	time.AfterFunc(grace, a.kill)
}

func (a *agent) kill() { _ = windows.TerminateJobObject(a.job, killed) }

// wait returns the agent's exit, once no process of the run is left.
func (a *agent) wait() journal.Exit {
	_ = a.cmd.Wait() // The status is in ProcessState.
	a.kill()
	for a.populated() {
		time.Sleep(10 * time.Millisecond)
		a.kill()
	}
	a.stdout.finish()
	a.stderr.finish()
	a.records <- journal.Record{Kind: journal.KindResources, Resources: a.resources()}
	close(a.records)
	exit := journal.Exit{Code: a.cmd.ProcessState.ExitCode()}
	if exit.Code == killed {
		exit.Signal = "SIGKILL"
	}
	return exit
}

// resources returns what the run used. The CPU time is from the counts that populated read last.
func (a *agent) resources() *run.Resources {
	used := &run.Resources{CPUMillis: (jobCounts.user + jobCounts.kernel) / 10_000}
	if windows.QueryInformationJobObject(a.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&jobLimits)), uint32(unsafe.Sizeof(jobLimits)), nil) == nil {
		used.PeakMemoryBytes = int64(jobLimits.PeakJobMemoryUsed)
	}
	return used
}

// expectWork does nothing, since there is no monitor to wake: the job object enforces the limits.
func (*agent) expectWork() {}

// populated reports whether the job still has a process.
func (a *agent) populated() bool {
	err := windows.QueryInformationJobObject(a.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&jobCounts)), uint32(unsafe.Sizeof(jobCounts)), nil)
	return err == nil && jobCounts.active > 0
}
