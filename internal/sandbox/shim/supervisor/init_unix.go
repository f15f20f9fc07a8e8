//go:build unix

package supervisor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/family"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/monitor"
	"github.com/dispatch/dispatch/internal/sandbox/shim/observer"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
)

// report is a message from the init to the supervisor. The first has the PID or an Error. Then come any number with a
// Denial, a Limit, a Sample or a Service, and the last has the Exit.
type report struct {
	PID   int    `json:"pid,omitempty"`
	Error string `json:"error,omitempty"`
	// Unobserved comes with the PID if denied writes cannot be reported, and says why.
	Unobserved string `json:"unobserved,omitempty"`
	// Warning comes with the PID, and names a limit that the kernel could not be made to enforce.
	Warning string                 `json:"warning,omitempty"`
	Denial  *journal.Denial        `json:"denial,omitempty"`
	Limit   *journal.LimitHit      `json:"limit,omitempty"`
	Sample  *monitor.Sample        `json:"sample,omitempty"`
	Service *journal.ServiceReport `json:"service,omitempty"`
	Exit    *journal.Exit          `json:"exit,omitempty"`
}

// initCommand is a message from the supervisor to the init, after the spec. Exactly one field is set.
type initCommand struct {
	// Stop asks for the agent to be sent SIGTERM.
	Stop bool `json:"stop,omitempty"`
	// Wake says that the agent has been given input, and so may start a tool.
	Wake bool `json:"wake,omitempty"`
	// Shed says that the run must use less, because the host is over its total.
	Shed *usage.Excess `json:"shed,omitempty"`
}

// runInit is `dispatch-shim init`. It starts the services and the agent, and reaps the run's processes. When the agent or the supervisor
// ends, it kills everything that is left.
func runInit(control *os.File) error {
	var pid int
	defer func() { family.KillDescendants(pid) }()
	// The agent must not be able to end its init with `kill`. The signals are handled and not ignored, because children
	// would inherit ignored signals.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)

	commands := json.NewDecoder(control)
	reports := json.NewEncoder(control)
	var spec shim.Spec
	if err := commands.Decode(&spec); err != nil {
		return fmt.Errorf("read the spec: %w", err)
	}
	var started report
	if err := monitor.Prepare(spec.Command.Limits); err != nil {
		started.Warning = err.Error()
	}
	denials := make(chan journal.Denial, observer.MaxDenials)
	if len(spec.Command.Launcher) > 0 && !spec.Unobserved {
		if err := observer.Start(denials); err != nil {
			started.Unobserved = err.Error()
		}
	}
	around := surroundings{Surroundings: spec.Command.Surroundings, env: spec.Command.Env}
	cmd, err := prepareSandbox(spec, around)
	hasServices := len(around.Services) > 0
	if err == nil && !hasServices {
		pid, err = startAgent(cmd)
	}
	if err != nil {
		return reports.Encode(report{Error: err.Error()})
	}
	// Until the agent has started, the init stands for it.
	started.PID = cmp.Or(pid, os.Getpid())
	if err := reports.Encode(started); err != nil {
		return err
	}
	watcher := startMonitor(spec, pid, control)

	serviceReports := make(chan journal.ServiceReport)
	servicesUp := make(chan struct{})
	if hasServices {
		go func() {
			around.startServices(func(next journal.ServiceReport) { serviceReports <- next })
			servicesUp <- struct{}{}
		}()
	}

	stops := make(chan struct{})
	go func() {
		defer close(stops)
		for {
			var next initCommand
			if commands.Decode(&next) != nil {
				return
			}
			switch {
			case next.Stop:
				stops <- struct{}{}
			case next.Wake:
				watcher.Wake()
			case next.Shed != nil:
				watcher.Shed(*next.Shed)
			}
		}
	}()
	// The same loop signals the agent and reaps it, so a signal can never go to a pid that has been reused.
	for {
		select {
		case _, supervised := <-stops:
			if !supervised {
				return nil
			}
			if pid == 0 {
				return reportEnd(reports, denials, new(exitOf(syscall.WaitStatus(syscall.SIGTERM))))
			}
			_ = syscall.Kill(pid, syscall.SIGTERM) // If the agent ignores this, the supervisor kills it after the grace period.
		case next := <-serviceReports:
			if err := reports.Encode(report{Service: &next}); err != nil {
				return err
			}
		case <-servicesUp:
			if pid, err = startAgent(cmd); err != nil {
				return reportEnd(reports, denials, &journal.Exit{Code: 127, SetupError: err.Error()})
			}
			watcher.SetAgent(pid)
		case denial := <-denials:
			if err := reports.Encode(report{Denial: &denial}); err != nil {
				return err
			}
		case <-children:
			if status, _ := family.Reap(pid); status != nil {
				return reportEnd(reports, denials, new(exitOf(*status)))
			}
		}
	}
}

// startMonitor starts watching the run's resource limits. The monitor writes to the supervisor directly, so that the report
// of a limit is sent before the kill that follows it. Each report is one write, so it cannot mix with those of runInit.
// Write errors are ignored: they mean that the supervisor is gone, which runInit notices by itself.
func startMonitor(spec shim.Spec, agent int, control *os.File) *monitor.Monitor {
	reports := json.NewEncoder(control)
	var last monitor.Sample
	return monitor.Start(monitor.Config{
		Limits:        spec.Command.Limits,
		MemoryFolders: spec.Command.MemoryFolders,
		Agent:         agent,
		Wrapped:       true,
		Hit:           func(hit journal.LimitHit) { _ = reports.Encode(report{Limit: &hit}) },
		Sampled: func(sample monitor.Sample) {
			if worthReporting(last, sample) {
				last = sample
				_ = reports.Encode(report{Sample: &sample})
			}
		},
	})
}

// reportEnd reports the denials that are still queued, and then the exit. None is lost, because the observer queues each
// denial before it lets the system call go on.
func reportEnd(reports *json.Encoder, denials <-chan journal.Denial, exit *journal.Exit) error {
	for range len(denials) {
		if err := reports.Encode(report{Denial: new(<-denials)}); err != nil {
			return err
		}
	}
	return reports.Encode(report{Exit: exit})
}

// prepareSandbox opens the ways in and out of the sandbox, and returns the agent's command.
func prepareSandbox(spec shim.Spec, around surroundings) (*exec.Cmd, error) {
	if err := family.Protect(); err != nil {
		return nil, fmt.Errorf("protect the init: %w", err)
	}
	if err := around.open(); err != nil {
		return nil, err
	}
	return prepareAgent(spec)
}

func startAgent(cmd *exec.Cmd) (int, error) {
	cmd.Env = family.Marked(cmd.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = family.AgentAttributes()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

func exitOf(status syscall.WaitStatus) journal.Exit {
	exit := journal.Exit{Code: family.ExitCode(status)}
	if status.Signaled() {
		exit.Signal = unix.SignalName(status.Signal())
	}
	return exit
}
