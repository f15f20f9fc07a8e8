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

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
)

const (
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 24 * time.Hour
	// maxCommandBytes is just under Linux's limit for a single argument of a program.
	maxCommandBytes = 127 << 10
	// flushEvery is how often output is streamed, and also how long to wait for more of it after the shell has exited.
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

// runShell runs a command, and streams its output to progress. It returns once the shell has exited,
// even if a process that the shell left in the background still holds the pipe open.
func runShell(ctx context.Context, dir, command string, timeout time.Duration, progress func(string)) (chat.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reader, writer, err := proc.Pipe()
	if err != nil {
		return chat.Result{}, fmt.Errorf("open a pipe for the output: %w", err)
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", command)
	cmd.Dir = dir
	cmd.Stdout = writer
	cmd.Stderr = writer
	cmd.Env = append(cmd.Environ(), "GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0")
	proc.CancelAsGroup(cmd, syscall.SIGKILL)
	startErr := cmd.Start()
	// The shell has its own copy of the writing end. Ours is closed so that the reader can reach the end.
	if err := errors.Join(startErr, writer.Close()); err != nil {
		return chat.Result{}, errors.Join(err, reader.Close())
	}

	var out output
	var waitErr error
	done := make(chan error, 1)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		waitErr = cmd.Wait()
		_ = reader.SetReadDeadline(time.Now().Add(flushEvery)) // This fails only if the pipe is closed already.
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

// drain copies what is in the pipe now, without waiting for more. It makes sure that everything
// the shell wrote is kept, even if the reading goroutine was not scheduled before the deadline.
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

// shellResult builds a command's result. After a failure, a last line says how the command ended.
func shellResult(text string, waitErr error, timedOut bool, timeout time.Duration) chat.Result {
	if waitErr == nil {
		return chat.Result{Text: text}
	}
	ending := waitErr.Error()
	exit, ok := errors.AsType[*exec.ExitError](waitErr)
	// On Windows, a process that was killed looks as if it had exited.
	killedOnWindows := timedOut && runtime.GOOS == "windows"
	if ok && exit.Exited() && !killedOnWindows {
		ending = fmt.Sprintf("exit code %d", exit.ExitCode())
	} else if timedOut {
		ending = fmt.Sprintf("timed out after %s and was killed; give a longer timeout if it needs one", timeout)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return chat.Result{Text: text + "[" + ending + "]", IsError: true}
}
