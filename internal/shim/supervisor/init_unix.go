//go:build unix

package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/shim"
	"github.com/dispatch/dispatch/internal/shim/family"
	"github.com/dispatch/dispatch/internal/shim/journal"
	"github.com/dispatch/dispatch/internal/shim/observer"
	"github.com/dispatch/dispatch/internal/shim/wire"
)

// report goes from the init to the supervisor: first the PID or an Error, then any Denials, then the Exit.
type report struct {
	PID   int    `json:"pid,omitempty"`
	Error string `json:"error,omitempty"`
	// Unobserved comes with the PID, and says why no Denial can follow.
	Unobserved string          `json:"unobserved,omitempty"`
	Denial     *journal.Denial `json:"denial,omitempty"`
	Exit       *journal.Exit   `json:"exit,omitempty"`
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
	stops := make(chan struct{})
	go func() {
		defer close(stops)
		for orders.Decode(new(wire.Operation)) == nil {
			stops <- struct{}{}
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
