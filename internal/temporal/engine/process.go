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

// announcement is the one line of JSON that dispatch-temporal prints, once it is serving or has failed to start.
type announcement struct {
	// Address is the HOST:PORT of its gRPC frontend, and UI that of its web UI.
	Address string `json:"address"`
	UI      string `json:"ui"`
	UIPath  string `json:"uiPath"`
	// Key is the API key that both ask for.
	Key string `json:"key"`
	// Error is set, in place of the rest, if it could not start.
	Error string `json:"error"`
}

// process is the bundled server from one start until its exit.
type process struct {
	announcement
	cmd   *exec.Cmd
	stdin io.Writer
	// exited is closed once the process has ended, and replaced once the next one is serving.
	exited   chan struct{}
	replaced chan struct{}
}

// launch starts the bundled server, and returns once it is serving.
func launch(ctx context.Context, cfg Config, log *logFile) (*process, error) {
	cmd := exec.Command(cfg.Program, append([]string{cfg.Dir}, cfg.SearchAttributes...)...)
	// With an empty environment, no variable of ours can turn on the server's telemetry or a proxy.
	cmd.Env = []string{}
	// In a process group of its own, a Ctrl-C does not end the server before our workers have stopped.
	proc.OwnGroup(cmd)
	cmd.Stderr = log
	// The server exits when its input is closed. cmd holds this pipe open until our process dies, however that happens.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, fmt.Errorf("open its input: %w", err)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, fmt.Errorf("open its output: %w", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w: `make install` puts dispatch-temporal beside dispatchd", err)
	}

	p := &process{cmd: cmd, stdin: stdin, exited: make(chan struct{}), replaced: make(chan struct{})}
	announced := make(chan error, 1)
	go func() {
		announced <- json.NewDecoder(stdout).Decode(&p.announcement)
		_, _ = io.Copy(log, stdout) // Writing the log never fails, and reading fails only once the server has exited.
		_ = cmd.Wait()              // How it exited is in cmd.ProcessState.
		close(p.exited)
	}()

	select {
	case err := <-announced:
		if err != nil {
			p.kill()
			return nil, fmt.Errorf("it ended with %s: see %s", cmd.ProcessState, log.path)
		}
		if p.Error != "" {
			p.kill()
			return nil, errors.New(p.Error)
		}
		return p, nil
	case <-time.After(startTimeout):
		p.kill()
		return nil, fmt.Errorf("it was not ready in %s; another server may be using %s: see %s", startTimeout, cfg.Dir, log.path)
	case <-ctx.Done():
		p.kill()
		return nil, ctx.Err()
	}
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// kill ends the server and waits for its exit. No gentler way is needed, since all that it has acknowledged is on disk.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // This fails only if it has ended already.
	<-p.exited
}
