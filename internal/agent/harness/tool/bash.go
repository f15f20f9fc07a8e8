package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
)

const (
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 24 * time.Hour
	// maxCommandBytes is just under what Linux allows one argument.
	maxCommandBytes = 127 << 10
	// flushEvery is how often output is streamed, and how long it is waited for once the shell has exited.
	flushEvery = 100 * time.Millisecond
)

type bashArgs struct {
	Command string
	Timeout float64
}

func bashTool(dir string) Tool {
	return define("bash",
		"Run a command in a fresh bash in the working directory, with no terminal and no input. "+
			"Returns stdout and stderr together; long output keeps its start and end. cd and variables do not carry over. "+
			"A process started with & lives until the run ends: send its output to a file. Prefer the file tools for reading and searching.",
		parameters{
			"command": required("The command line."),
			"timeout": optional("number", "Seconds until the command is killed. Default 300."),
		},
		func(args bashArgs) (Job, error) {
			switch {
			case strings.TrimSpace(args.Command) == "":
				return Job{}, errors.New("the command is empty")
			case len(args.Command) > maxCommandBytes:
				return Job{}, fmt.Errorf("the command is longer than %d KiB; put it in a file and run that", maxCommandBytes>>10)
			case args.Timeout < 0 || args.Timeout > maxTimeout.Seconds():
				return Job{}, fmt.Errorf("timeout is in seconds, and at most %.0f", maxTimeout.Seconds())
			}
			declared := time.Duration(args.Timeout * float64(time.Second))
			return Job{
				Action: run.Action{Kind: run.ActionShell, Command: args.Command}, Timeout: declared,
				Run: func(ctx context.Context, caller Caller) (chat.Result, error) {
					return runShell(ctx, dir, args.Command, cmp.Or(declared, defaultTimeout), caller.Progress)
				},
			}, nil
		})
}

func runShell(ctx context.Context, dir, command string, timeout time.Duration, progress func(string)) (chat.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reader, writer, err := proc.Pipe()
	if err != nil {
		return chat.Result{}, err
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, writer, writer
	cmd.Env = append(cmd.Environ(), "GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0")
	proc.CancelAsGroup(cmd, syscall.SIGKILL)
	if err := errors.Join(cmd.Start(), writer.Close()); err != nil {
		return chat.Result{}, errors.Join(err, reader.Close())
	}

	var out output
	var waitErr error
	done := make(chan error, 1)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		waitErr = cmd.Wait()
		_ = reader.SetReadDeadline(time.Now().Add(flushEvery)) // fails only if the pipe has ended already
	}()
	go func() {
		_, err := io.Copy(&out, reader)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = drain(&out, reader)
		}
		<-exited
		done <- err
		// A background child may still write, and would die of SIGPIPE if the pipe were closed.
		_, _ = io.Copy(io.Discard, reader)
		_ = reader.Close()
	}()
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if text := out.unsent(); text != "" {
				progress(text)
			}
		case err := <-done:
			return shellResult(out.String(), waitErr, ctx.Err() != nil, timeout), err
		}
	}
}

// drain copies what is in the pipe now, without waiting for more. So all that
// the shell wrote is kept, however late the reader was scheduled.
func drain(to io.Writer, pipe *os.File) error {
	const pipeCapacity = 1 << 20
	buffer := make([]byte, pipeCapacity)
	n, err := proc.ReadNow(pipe, buffer)
	if err = errors.Join(err, pipe.SetReadDeadline(time.Time{})); err != nil {
		return err
	}
	_, err = to.Write(buffer[:n])
	return err
}

func shellResult(text string, waitErr error, timedOut bool, timeout time.Duration) chat.Result {
	if waitErr == nil {
		return chat.Result{Text: text}
	}
	ending := waitErr.Error()
	if exit, ok := errors.AsType[*exec.ExitError](waitErr); ok && exit.Exited() && (!timedOut || runtime.GOOS != "windows") { // there, a kill looks like an exit
		ending = fmt.Sprintf("exit code %d", exit.ExitCode())
	} else if timedOut {
		ending = fmt.Sprintf("timed out after %s and was killed; give a longer timeout if it needs one", timeout)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return chat.Result{Text: text + "[" + ending + "]", IsError: true}
}
