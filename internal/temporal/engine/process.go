package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/dispatch/dispatch/internal/platform/proc"
)

// startTimeout is far above the second that a start takes, for the sake of overloaded machines.
const startTimeout = 2 * time.Minute

// announcement is the one line that dispatch-temporal prints, when it serves or has failed to.
type announcement struct {
	Address string `json:"address"`
	UI      string `json:"ui"`
	UIPath  string `json:"uiPath"`
	Key     string `json:"key"`
	Error   string `json:"error"`
}

// process is one life of the bundled server.
type process struct {
	announcement
	cmd      *exec.Cmd
	exited   chan struct{}
	replaced chan struct{} // closed once a successor serves
}

// launch returns a process that serves.
func launch(ctx context.Context, cfg Config, log *logFile) (*process, error) {
	cmd := exec.Command(cfg.Program, append([]string{cfg.Dir}, cfg.SearchAttributes...)...)
	// No variable of ours may turn on the server's telemetry or a proxy, and a Ctrl-C must
	// not reach it before the workers have stopped.
	cmd.Env = []string{}
	proc.OwnGroup(cmd)
	cmd.Stderr = log
	// cmd holds the pipe open, so the server sees its end when this process dies.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w: `make install` puts dispatch-temporal beside dispatchd", err)
	}

	p := &process{cmd: cmd, exited: make(chan struct{}), replaced: make(chan struct{})}
	announced := make(chan error, 1)
	go func() {
		announced <- json.NewDecoder(stdout).Decode(&p.announcement)
		_, _ = io.Copy(log, stdout) // the log never fails, and a broken pipe means an exit
		_ = cmd.Wait()              // ProcessState has the outcome
		close(p.exited)
	}()
	select {
	case err = <-announced:
		if err == nil && p.Error == "" {
			return p, nil
		}
		p.kill()
		if err == nil {
			return nil, errors.New(p.Error)
		}
		return nil, fmt.Errorf("it ended with %s: see %s", cmd.ProcessState, log.path)
	case <-time.After(startTimeout):
		err = fmt.Errorf("it was not ready in %s; another server may be using %s: see %s", startTimeout, cfg.Dir, log.path)
	case <-ctx.Done():
		err = ctx.Err()
	}
	p.kill()
	return nil, err
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// kill is the only way the server is stopped: whatever it has acknowledged is on disk.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}
