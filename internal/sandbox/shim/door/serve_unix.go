//go:build unix

package door

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/platform/connjoin"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox/shim/family"
)

// drainTime is how long a program's output is still read after it has ended, since a child of it may hold the pipes open.
const drainTime = 100 * time.Millisecond

// Listen makes a door at path, and returns it as a file for the shim to inherit.
func Listen(path string) (*os.File, error) {
	listener, err := unixsock.Listen(path)
	if err != nil {
		return nil, fmt.Errorf("open the sandbox's door: %w", err)
	}
	defer listener.Close()
	return listener.(*net.UnixListener).File()
}

// Serve answers one connection, inside the sandbox. command prepares a program that it asks for.
func Serve(accepted net.Conn, command func(Program) *exec.Cmd) {
	c := newConn(accepted)
	defer c.Close()
	asked, err := receive[request](c)
	switch {
	case err != nil:
		return
	case asked.Program != nil && len(asked.Program.Argv) > 0:
		err = serveProgram(c, command(*asked.Program))
	default:
		err = servePort(c, asked.Port)
	}
	if err != nil {
		_ = send(c, reply{Error: err.Error()}) // The server may have left.
	}
}

func servePort(c *conn, port int) error {
	target, err := DialLoopback(port)
	if err != nil {
		return err
	}
	defer target.Close()
	if send(c, reply{}) == nil {
		connjoin.Join(c, target)
	}
	return nil
}

func serveProgram(c *conn, cmd *exec.Cmd) error {
	stdinRead, stdin, stdinErr := os.Pipe()
	stdout, stdoutWrite, stdoutErr := os.Pipe()
	stderr, stderrWrite, stderrErr := os.Pipe()
	closeAll := func(files ...*os.File) {
		for _, file := range files {
			_ = file.Close() // It may be nil, or closed already.
		}
	}
	defer closeAll(stdinRead, stdin, stdout, stdoutWrite, stderr, stderrWrite)
	if err := errors.Join(stdinErr, stdoutErr, stderrErr); err != nil {
		return err
	}

	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdinRead, stdoutWrite, stderrWrite
	pid, exited, err := family.Start(cmd)
	if err != nil {
		return err
	}
	closeAll(stdinRead, stdoutWrite, stderrWrite)

	// If the server has left, the writes fail and feed kills the program, so their errors need no handling.
	_ = send(c, reply{})
	go func() {
		feed(c, stdin)
		family.KillGroup(pid)
	}()
	var copies sync.WaitGroup
	copies.Go(func() { _, _ = io.Copy(frameWriter{c, func(p []byte) frame { return frame{Stdout: p} }}, stdout) })
	copies.Go(func() { _, _ = io.Copy(frameWriter{c, func(p []byte) frame { return frame{Stderr: p} }}, stderr) })

	status := <-exited
	_ = stdout.SetReadDeadline(time.Now().Add(drainTime))
	_ = stderr.SetReadDeadline(time.Now().Add(drainTime))
	copies.Wait()
	_ = send(c, frame{Exit: &status})
	return nil
}

// feed passes the server's frames to a program's standard input, until the connection ends.
func feed(c *conn, stdin *os.File) {
	// A program that reads nothing must not keep this from noticing the end of the connection, so the writes have a queue.
	const maxQueued = 256
	queue := make(chan frame, maxQueued)
	defer close(queue)
	go func() {
		for next := range queue {
			_, _ = stdin.Write(next.Stdin) // A program need not read its input.
			if next.CloseStdin {
				_ = stdin.Close()
			}
		}
	}()
	for {
		next, err := receive[frame](c)
		if err != nil {
			return
		}
		queue <- next
	}
}
