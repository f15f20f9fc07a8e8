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

// LogFile is where a server that a client started writes, in the data folder.
const LogFile = "dispatchd.log"

const maxLogBytes = 16 << 20

// Up returns once the data folder has a server that is ready, and calls starting first if it has to start one.
// The server gets the given variables, and none of the shell's provider keys.
func (c *Client) Up(ctx context.Context, starting func(), env ...string) error {
	var exited <-chan error
	noticeDelay := c.slowNotice(c.notReady())
	for c.URL == "" {
		if _, ready := c.Home.Server(); ready {
			break
		}
		if exited == nil && !c.Home.Held() {
			starting()
			var err error
			if exited, err = spawn(c.Home, env); err != nil {
				return err
			}
		}
		select {
		case err := <-exited:
			// Ours may only have lost the race for the folder to another client's.
			if exited = nil; !c.Home.Held() {
				return err
			}
		case <-time.After(20 * time.Millisecond):
			if exited == nil {
				noticeDelay()
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (c *Client) notReady() string {
	return "A server holds the data folder, but is not ready: it is starting, stopping or frozen. Waiting for it; see " + c.Home.Path(LogFile) + "."
}

// AwaitStart returns once the data folder's server, if one is starting, is ready or has given up.
func (c *Client) AwaitStart(ctx context.Context) {
	noticeDelay := c.slowNotice(c.notReady())
	for c.URL == "" && ctx.Err() == nil {
		if _, ready := c.Home.Server(); ready || !c.Home.Held() {
			return
		}
		noticeDelay()
		time.Sleep(20 * time.Millisecond)
	}
}

// spawn starts a detached server. If it exits, the channel gets what it wrote.
func spawn(dir home.Dir, env []string) (<-chan error, error) {
	program, err := home.Program("dispatchd")
	if err != nil {
		return nil, err
	}
	if err := dir.Create(); err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir.Path(LogFile)); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(dir.Path(LogFile), dir.Path(LogFile+".1")) // at worst the log grows on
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
	cmd.Dir, cmd.Stdout, cmd.Stderr = string(dir), log, log
	proc.Detach(cmd)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return credential.IsVariable(name)
	})
	cmd.Env = append(append(cmd.Env, env...), "DISPATCH_HOME="+string(dir))
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	exited := make(chan error, 1)
	go func() {
		defer log.Close()
		status := cmd.Wait()
		said, _ := io.ReadAll(io.NewSectionReader(log, start, 8<<10))
		if len(said) == 0 {
			said = fmt.Appendf(nil, "%v, and it could log nothing: is the disk of %s full?", status, dir)
		}
		exited <- fmt.Errorf("the server did not start: %s", strings.TrimSpace(string(said)))
	}()
	return exited, nil
}

// Down stops the server, and returns how many runs it left open.
func (c *Client) Down(ctx context.Context) (openRuns int, err error) {
	// It is sent only once, since a second copy could reach the next server.
	openRuns, err = call[int](ctx, c, request{method: http.MethodPost, route: "shutdown"})
	noticeDelay := c.slowNotice("The server has not stopped yet. Waiting for it; see " + c.Home.Path(LogFile) + ".")
	for err == nil && c.URL == "" && c.Home.Held() {
		noticeDelay()
		time.Sleep(20 * time.Millisecond)
		err = ctx.Err()
	}
	return openRuns, err
}
