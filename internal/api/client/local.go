package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/proc"
)

// LogFile is the name, in the data folder, of the log of a server that a client started.
const LogFile = "dispatchd.log"

const (
	// maxLogBytes is the size above which the log is rotated when a server is started.
	maxLogBytes = 16 << 20
	// pollInterval is how often the data folder is checked while a server starts or stops.
	pollInterval = 20 * time.Millisecond
)

// Up returns once the data folder has a server that is ready. If there is none, it calls starting and starts one.
// That server gets the variables in env, and this process's environment without its API keys. With a URL, Up does nothing.
func (c *Client) Up(ctx context.Context, starting func(), env ...string) error {
	var exited <-chan error
	notifyIfSlow := c.slowWaitNotifier(c.notReadyMessage())
	for c.URL == "" {
		if _, ready := c.Home.Server(); ready {
			break
		}
		if exited == nil && !c.Home.Held() {
			starting()
			var err error
			exited, err = spawn(c.Home, env)
			if err != nil {
				return err
			}
		}
		select {
		case err := <-exited:
			// If the folder is locked now, another client started a server at the same time, and that one won. Wait for it.
			if !c.Home.Held() {
				return err
			}
			exited = nil
		case <-time.After(pollInterval):
			if exited == nil {
				notifyIfSlow()
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (c *Client) notReadyMessage() string {
	return "A server holds the data folder, but is not ready: it is starting, stopping or frozen. Waiting for it; see " + c.Home.Path(LogFile) + "."
}

// AwaitStart waits for a local server that is starting, until it is ready or has exited. It never starts one.
func (c *Client) AwaitStart(ctx context.Context) {
	notifyIfSlow := c.slowWaitNotifier(c.notReadyMessage())
	for c.URL == "" && ctx.Err() == nil {
		if _, ready := c.Home.Server(); ready || !c.Home.Held() {
			return
		}
		notifyIfSlow()
		time.Sleep(pollInterval)
	}
}

// spawn starts a server that outlives this process. If the server exits, the channel gets an error with the start of what it logged.
func spawn(dir home.Dir, env []string) (<-chan error, error) {
	program, err := home.Program("dispatchd")
	if err != nil {
		return nil, err
	}
	if err := dir.Create(); err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir.Path(LogFile)); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(dir.Path(LogFile), dir.Path(LogFile+".1")) // if this fails, the log just keeps growing
	}
	log, err := os.OpenFile(dir.Path(LogFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	start, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	cmd := exec.Command(program)
	cmd.Dir = string(dir)
	cmd.Stdout = log
	cmd.Stderr = log
	proc.Detach(cmd)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return credential.IsVariable(name)
	})
	cmd.Env = append(cmd.Env, env...)
	cmd.Env = append(cmd.Env, "DISPATCH_HOME="+string(dir))
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	exited := make(chan error, 1)
	go func() {
		defer log.Close()
		status := cmd.Wait()
		logged, _ := io.ReadAll(io.NewSectionReader(log, start, 8<<10))
		if len(logged) == 0 {
			logged = fmt.Appendf(nil, "%v, and it could log nothing: is the disk of %s full?", status, dir)
		}
		exited <- fmt.Errorf("the server did not start: %s", strings.TrimSpace(string(logged)))
	}()
	return exited, nil
}

// Down stops the server, and returns how many runs it left open.
func (c *Client) Down(ctx context.Context) (openRuns int, err error) {
	// Unlike other POSTs this is never sent again, because a second copy could stop a server that has started in the meantime.
	openRuns, err = call[int](ctx, c, request{method: http.MethodPost, route: "shutdown"})
	notifyIfSlow := c.slowWaitNotifier("The server has not stopped yet. Waiting for it; see " + c.Home.Path(LogFile) + ".")
	for err == nil && c.URL == "" && c.Home.Held() {
		notifyIfSlow()
		time.Sleep(pollInterval)
		err = ctx.Err()
	}
	return openRuns, err
}
