package preview

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox/shim/door"
)

// standbyScript is the command of a standby. It runs once the services are up, says so, and then waits for its input to end.
const standbyScript = "echo " + readyLine + "; exec cat"

const readyLine = "dispatch-preview-is-ready"

// standby is a sandbox with a space's services and no agent.
type standby struct {
	// runID is the run whose environment it has, and command is that of the Target that started it.
	runID, command string
	services       []run.Service
	door           string
	// complaints is what the shim said of services that did not get ready.
	complaints string

	lifetime context.Context
	stop     context.CancelFunc
	// ended is closed once no process of it is left.
	ended chan struct{}

	mu   sync.Mutex
	open int
	idle *time.Timer
}

func (s *Service) startStandby(ctx context.Context, last run.Run, target Target) (*standby, error) {
	folder, built := s.Trees.Lookup(last.SpaceID)
	if !built {
		return nil, run.Invalidf("the space %s has no worktree any more: start a run there first", last.SpaceName)
	}
	last.Compaction = false
	resolved, err := s.Environments.Resolve(ctx, last, folder, target.Keys)
	if err != nil {
		return nil, err
	}
	if resolved.Services, err = withTarget(resolved.Services, target, folder.Dir); err != nil {
		return nil, err
	}

	side, err := s.Environments.OpenInSpace(ctx, last, spaces.SandboxPolicy(folder, "preview", last.ReadOnly()), resolved)
	if err != nil {
		return nil, err
	}
	ready := &standby{
		runID:    last.ID,
		command:  target.Command,
		services: resolved.Services,
		door:     filepath.Join(side.Scratch, "door"),
		ended:    make(chan struct{}),
	}
	ready.lifetime, ready.stop = context.WithCancel(context.WithoutCancel(ctx))

	// If the person gives up while the services start, they are ended.
	keep := context.AfterFunc(ctx, ready.stop)
	defer keep()
	if err := ready.start(side); err != nil {
		ready.stop()
		return nil, err
	}
	ready.idle = time.AfterFunc(idleTime, ready.stop)
	return ready, nil
}

// withTarget returns the services of a standby: the repo's, with the target's command in place of the one on its port.
func withTarget(services []run.Service, target Target, dir string) ([]run.Service, error) {
	if target.Command == "" && !hasPort(services, target.Port) {
		return nil, run.Invalidf("the run has ended, and no service of the repo has port %d: say what to start, as in --run 'npm run dev', or add it to services in .dispatch.yaml", target.Port)
	}
	if target.Command == "" {
		return services, nil
	}
	others := slices.DeleteFunc(slices.Clone(services), func(service run.Service) bool { return service.Port == target.Port })
	return append(others, run.Service{Name: commandService, Run: target.Command, Port: target.Port, Dir: dir}), nil
}

// start runs the sandbox, and returns once its services are up or have failed. It closes side when the sandbox ends.
func (ready *standby) start(side *runenv.Side) error {
	cmd, output, err := ready.launch(side)
	if err != nil {
		side.Close()
		return err
	}
	go func() {
		defer close(ready.ended)
		defer side.Close()
		defer output.Close()
		_ = cmd.Wait() // It ends only by being killed.
		ready.stop()
	}()

	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if lines.Text() == readyLine {
			go io.Copy(io.Discard, output) //nolint:errcheck // This only keeps the pipe from filling up.
			return nil
		}
		ready.complaints = run.Clip(ready.complaints+lines.Text()+"\n", 4<<10)
	}
	return run.Invalidf("the preview's sandbox did not start. %s", ready.complaints)
}

func (ready *standby) launch(side *runenv.Side) (cmd *exec.Cmd, output *os.File, err error) {
	if side.Policy.Door, err = door.Listen(ready.door); err != nil {
		return nil, nil, err
	}
	defer side.Policy.Door.Close()
	if cmd, err = side.Command(ready.lifetime, proc.Shell, "-c", standbyScript); err != nil {
		return nil, nil, err
	}

	// The pipe stays open for as long as this server lives, so the standby never outlives that.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, nil, err
	}
	output, outputWrite, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer outputWrite.Close()
	cmd.Stdout, cmd.Stderr = outputWrite, outputWrite
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, output.Close())
	}
	return cmd, output, nil
}

// track returns a connection that keeps the standby from counting as idle until it is closed.
func (ready *standby) track(conn net.Conn) net.Conn {
	ready.count(+1)
	return trackedConn{Conn: conn, done: sync.OnceFunc(func() { ready.count(-1) })}
}

func (ready *standby) count(change int) {
	ready.mu.Lock()
	defer ready.mu.Unlock()
	ready.open += change
	if ready.open == 0 {
		ready.idle.Reset(idleTime)
	} else {
		ready.idle.Stop()
	}
}

type trackedConn struct {
	net.Conn
	done func()
}

func (c trackedConn) Close() error {
	c.done()
	return c.Conn.Close()
}
