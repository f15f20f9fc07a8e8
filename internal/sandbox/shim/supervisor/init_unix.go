//go:build unix

package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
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

// report goes from the init to the supervisor: first the PID or an Error, then any Denials, Limits and Samples,
// then the Exit.
type report struct {
	PID   int    `json:"pid,omitempty"`
	Error string `json:"error,omitempty"`
	// Unobserved comes with the PID, and says why no Denial can follow.
	Unobserved string `json:"unobserved,omitempty"`
	// Warning comes with the PID, and says what the kernel could not be made to enforce.
	Warning string            `json:"warning,omitempty"`
	Denial  *journal.Denial   `json:"denial,omitempty"`
	Limit   *journal.LimitHit `json:"limit,omitempty"`
	Sample  *monitor.Sample   `json:"sample,omitempty"`
	Exit    *journal.Exit     `json:"exit,omitempty"`
}

// order goes from the supervisor to the init, after the spec. One field is set.
type order struct {
	Stop bool `json:"stop,omitempty"`
	// Wake says that the agent has been given input, and so may start a tool.
	Wake bool          `json:"wake,omitempty"`
	Shed *usage.Excess `json:"shed,omitempty"`
}

// runInit starts the agent and reaps for it. When the agent or the supervisor ends, so does everything else.
func runInit(control *os.File) error {
	var pid int
	defer func() { family.KillDescendants(pid) }()
	// The agent's own `kill` must not end its init. Handlers, unlike ignored signals, are not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)

	orders, reports := json.NewDecoder(control), json.NewEncoder(control)
	var spec shim.Spec
	if err := orders.Decode(&spec); err != nil {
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
	pid, err := startAgent(spec)
	if err != nil {
		return reports.Encode(report{Error: err.Error()})
	}
	started.PID = pid
	if err := reports.Encode(started); err != nil {
		return err
	}
	watcher := startMonitor(spec, pid, control)
	stops := make(chan struct{})
	go func() {
		defer close(stops)
		for {
			var next order
			if orders.Decode(&next) != nil {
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
	// One loop both signals and reaps, so the pid cannot have been reused.
	for {
		select {
		case _, supervised := <-stops:
			if !supervised {
				return nil
			}
			_ = syscall.Kill(pid, syscall.SIGTERM) // The supervisor kills what this does not end.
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

// startMonitor has the monitor write its own reports, so that each is on its way before the kill that it tells of.
// A report is one write, so those of two goroutines do not mix. If one fails the supervisor is gone, and the init ends.
func startMonitor(spec shim.Spec, agent int, control *os.File) *monitor.Monitor {
	reports := json.NewEncoder(control)
	var last monitor.Sample
	return monitor.Start(monitor.Config{
		Limits: spec.Command.Limits, MemoryFolders: spec.Command.MemoryFolders, Agent: agent, Wrapped: true,
		Hit: func(hit journal.LimitHit) { _ = reports.Encode(report{Limit: &hit}) },
		Sampled: func(sample monitor.Sample) {
			if worthReporting(last, sample) {
				last = sample
				_ = reports.Encode(report{Sample: &sample})
			}
		},
	})
}

// reportEnd loses no denial of a call that has returned, since each is queued before its call goes on.
func reportEnd(reports *json.Encoder, denials <-chan journal.Denial, exit *journal.Exit) error {
	for range len(denials) {
		if err := reports.Encode(report{Denial: new(<-denials)}); err != nil {
			return err
		}
	}
	return reports.Encode(report{Exit: exit})
}

func startAgent(spec shim.Spec) (int, error) {
	if err := family.Protect(); err != nil {
		return 0, fmt.Errorf("protect the init: %w", err)
	}
	cmd, err := prepareAgent(spec)
	if err != nil {
		return 0, err
	}
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = family.Marked(cmd.Env), os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = family.AgentAttributes()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

func exitOf(status syscall.WaitStatus) journal.Exit {
	if status.Signaled() {
		return journal.Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
	}
	return journal.Exit{Code: status.ExitStatus()}
}
