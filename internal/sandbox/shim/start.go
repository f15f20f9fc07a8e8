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

// Start gives the folder its agent, unless it has ever had one. It returns once Attach will work. A failure of the
// sandbox or the agent is no error here, but an exit record.
func Start(ctx context.Context, program, dir string, spec Spec) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if len(spec.Command.Argv) == 0 {
		return errors.New("start the shim: no command to run")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if spec.Command.Exposes(dir) {
		return fmt.Errorf("the sandbox would show the agent its own journal in %s; mount a folder beside or below it", dir)
	}
	lock, err := openLock(filepath.Join(dir, wire.LockFile), true)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := awaitLock(ctx, lock, func() bool { return Started(dir) }); err != nil || Started(dir) {
		return err
	}
	if err := spawn(ctx, program, dir, spec, lock); err != nil {
		return fmt.Errorf("start %s: %w", program, err)
	}
	return nil
}

// awaitLock returns when it has the lock, or has no more need of it.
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

// awaitEnd returns when the folder's supervisor and init are both gone.
func awaitEnd(ctx context.Context, dir string) error {
	lock, err := openLock(filepath.Join(dir, wire.LockFile), false)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	return awaitLock(ctx, lock, func() bool { return false })
}

// spawn hands the lock to a new supervisor. If the caller dies before the whole spec is sent, the supervisor leaves
// the folder unclaimed for the next Start.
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
	// This keeps the shim small on a host with many cores, and the server's environment out of it.
	cmd.Env = []string{"GOMAXPROCS=2"}
	cmd.Stdin, cmd.Stderr = bytes.NewReader(message), log
	proc.Detach(cmd)
	handOver(cmd, lock, readyChild)
	if err := errors.Join(cmd.Start(), readyChild.Close()); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { _ = ready.Close() })()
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
