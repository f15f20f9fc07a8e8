package shim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// report goes from the init to the supervisor: first the PID or an Error, then any Denials, then the Exit.
type report struct {
	PID   int    `json:"pid,omitempty"`
	Error string `json:"error,omitempty"`
	// Unobserved comes with the PID, and says why no Denial can follow.
	Unobserved string  `json:"unobserved,omitempty"`
	Denial     *Denial `json:"denial,omitempty"`
	Exit       *Exit   `json:"exit,omitempty"`
}

// runInit starts the agent and reaps for it. When the agent or the supervisor ends, so does everything else.
func runInit(control *os.File) error {
	defer killDescendants()
	// The agent's own `kill` must not end its init. Handlers, unlike ignored signals, are not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)

	orders, reports := json.NewDecoder(control), json.NewEncoder(control)
	var spec Spec
	if err := orders.Decode(&spec); err != nil {
		return fmt.Errorf("read the spec: %w", err)
	}
	var started report
	denials := make(chan Denial, maxDenials)
	if len(spec.Command.Launcher) > 0 && !spec.Unobserved {
		if err := observe(denials); err != nil {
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
		for orders.Decode(new(operation)) == nil {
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
			if exit, _ := reap(pid); exit != nil {
				return reportEnd(reports, denials, exit)
			}
		}
	}
}

// reportEnd loses no denial of a call that has returned, since each is queued before its call goes on.
func reportEnd(reports *json.Encoder, denials <-chan Denial, exit *Exit) error {
	for range len(denials) {
		if err := reports.Encode(report{Denial: new(<-denials)}); err != nil {
			return err
		}
	}
	return reports.Encode(report{Exit: exit})
}

func startAgent(spec Spec) (int, error) {
	// This closes the init's memory and descriptors to the agent, which runs as the same user.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("protect the init: %w", err)
	}
	if spec.GatewaySocket != "" {
		listener, err := net.Listen("tcp", spec.GatewayAddress)
		if err != nil {
			return 0, fmt.Errorf("open the bridge to the gateway: %w", err)
		}
		go acceptEach(listener, func(client net.Conn) { go bridge(client, spec.GatewaySocket) })
	}
	command := spec.Command
	if err := os.Chdir(command.Dir); err != nil {
		return 0, err
	}
	for _, pair := range command.Env {
		if path, found := strings.CutPrefix(pair, "PATH="); found {
			if err := os.Setenv("PATH", path); err != nil {
				return 0, err
			}
		}
	}
	cmd := exec.Command(command.Argv[0], command.Argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Env, os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// reap collects the children that have ended. It returns the exit of pid if that was one, and whether any are left.
func reap(pid int) (exit *Exit, left bool) {
	for {
		var status syscall.WaitStatus
		switch ended, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil || ended == 0:
			return exit, err == nil
		case ended == pid:
			exit = new(exitOf(status))
		}
	}
}

func exitOf(status syscall.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
	}
	return Exit{Code: status.ExitStatus()}
}

// killDescendants returns when this process has none. It kills only its own children, whose pids cannot be reused
// before it reaps them; as a subreaper it then inherits theirs. A process that it misses is met in the next round.
func killDescendants() {
	self := strconv.Itoa(os.Getpid())
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if _, left := reap(0); !left {
			return
		}
		if self == "1" {
			// The first process of a sandbox reaches all the others, and only them, at one stroke.
			_ = syscall.Kill(-1, syscall.SIGKILL)
		}
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && parentOf(entry.Name()) == self {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		time.Sleep(pause)
	}
}

func parentOf(pid string) string {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	// The program's name, in parentheses, may hold anything. The state and the parent follow it.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if err != nil || len(fields) < 2 {
		return ""
	}
	return string(fields[1])
}
