package shim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

// Start starts a shim and its agent for a run's folder, unless the folder has ever had one, so it is safe to repeat. It
// returns once Attach will work. If the sandbox or the agent fails to start, that is not an error here: the journal gets an
// exit record that says so.
func Start(ctx context.Context, program, dir string, spec Spec) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if len(spec.Command.Argv) == 0 {
		return errors.New("start the shim: no command to run")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("make the run's folder: %w", err)
	}
	if spec.Command.Exposes(dir) {
		return fmt.Errorf("the sandbox would show the agent its own journal in %s; mount a folder beside or below it", dir)
	}
	lock, err := openLock(filepath.Join(dir, wire.LockFile), true)
	if err != nil {
		return fmt.Errorf("open the run's lock: %w", err)
	}
	defer lock.Close()
	if err := awaitLock(ctx, lock, func() bool { return Started(dir) }); err != nil {
		return err
	}
	if Started(dir) {
		return nil
	}
	if err := spawn(ctx, program, dir, spec, lock); err != nil {
		return fmt.Errorf("start %s: %w", program, err)
	}
	return nil
}

// awaitLock returns once it has taken the lock, or once needless reports that the lock is no longer needed.
func awaitLock(ctx context.Context, lock *folderLock, needless func() bool) error {
	return retry.Policy{
		Delay:     time.Millisecond,
		MaxDelay:  100 * time.Millisecond,
		Retryable: func(err error) bool { return errors.Is(err, errLocked) },
	}.Do(ctx, func() error {
		if needless() {
			return nil
		}
		return lock.try()
	})
}

// awaitEnd returns once the folder's supervisor and init are both gone, which is when their lock is free.
func awaitEnd(ctx context.Context, dir string) error {
	lock, err := openLock(filepath.Join(dir, wire.LockFile), false)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	return awaitLock(ctx, lock, func() bool { return false })
}

// spawn starts a supervisor, and passes it the lock. If the server dies before it has sent the whole spec, the supervisor
// exits without claiming the folder, and the next Start tries again.
func spawn(ctx context.Context, program, dir string, spec Spec, lock *folderLock) error {
	message, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(dir, wire.LogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	ready, readyChild, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := exec.Command(program, "supervise", dir)
	// GOMAXPROCS keeps the shim small on a host with many cores. It gets nothing of the server's environment.
	cmd.Env = []string{"GOMAXPROCS=2"}
	cmd.Stdin = bytes.NewReader(message)
	cmd.Stderr = log
	proc.Detach(cmd)
	handOver(cmd, lock, readyChild)
	if err := errors.Join(cmd.Start(), readyChild.Close()); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	// The supervisor closes the pipe when it is ready, or writes to it why it cannot start.
	stopWatching := context.AfterFunc(ctx, func() { _ = ready.Close() })
	defer stopWatching()
	complaint, err := io.ReadAll(ready)
	switch {
	case err != nil:
		return errors.Join(ctx.Err(), err)
	case len(complaint) > 0:
		return errors.New(string(complaint))
	case !Started(dir):
		return errors.Join(fmt.Errorf("it ended early; see %s", log.Name()), <-exited)
	}
	return nil
}
