package door

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"

	"github.com/dispatch/dispatch/internal/platform/unixsock"
)

// ErrNoDoor means that no sandbox is behind the socket, or no longer.
var ErrNoDoor = errors.New("the sandbox is not running")

// open sends a request, and returns the connection once the shim has agreed to it.
func open(ctx context.Context, socket string, asked request) (*conn, error) {
	dialed, err := unixsock.Dial(socket)
	if err != nil {
		return nil, ErrNoDoor
	}
	c := newConn(dialed)
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	defer stop()

	var answer reply
	if err = send(c, asked); err == nil {
		answer, err = receive[reply](c)
	}
	switch {
	case err != nil:
		err = cmp.Or(ctx.Err(), ErrNoDoor)
	case answer.Error != "":
		err = errors.New(answer.Error)
	default:
		return c, nil
	}
	_ = c.Close()
	return nil, err
}

// Dial connects to a port of the sandbox's loopback.
func Dial(ctx context.Context, socket string, port int) (net.Conn, error) {
	c, err := open(ctx, socket, request{Port: port})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Process is a program that runs in a sandbox. Writing to it feeds its standard input.
type Process struct{ conn *conn }

// Start starts a program. The caller must call Wait or Kill.
func Start(ctx context.Context, socket string, program Program) (*Process, error) {
	c, err := open(ctx, socket, request{Program: &program})
	if err != nil {
		return nil, err
	}
	return &Process{c}, nil
}

func (p *Process) Write(data []byte) (int, error) {
	return frameWriter{p.conn, func(data []byte) frame { return frame{Stdin: data} }}.Write(data)
}

// Close closes the program's standard input.
func (p *Process) Close() error { return send(p.conn, frame{CloseStdin: true}) }

// Kill ends the program, and what it has started in its process group.
func (p *Process) Kill() { _ = p.conn.Close() }

// Wait copies the program's output until it ends, and returns its exit status.
func (p *Process) Wait(stdout, stderr io.Writer) (status int, err error) {
	defer p.Kill()
	for {
		next, err := receive[frame](p.conn)
		switch {
		case err != nil:
			return 0, ErrNoDoor
		case next.Exit != nil:
			return *next.Exit, nil
		case len(next.Stdout) > 0:
			_, err = stdout.Write(next.Stdout)
		default:
			_, err = stderr.Write(next.Stderr)
		}
		if err != nil {
			return 0, err
		}
	}
}

// Run runs a program with the given input, and returns its exit status. The end of ctx kills it.
func Run(ctx context.Context, socket string, program Program, input []byte, stdout, stderr io.Writer) (status int, err error) {
	process, err := Start(ctx, socket, program)
	if err != nil {
		return 0, err
	}
	stop := context.AfterFunc(ctx, process.Kill)
	defer stop()

	// A program need not read its input, and Wait reports a connection that is lost.
	go func() {
		_, _ = process.Write(input)
		_ = process.Close()
	}()
	status, err = process.Wait(stdout, stderr)
	if err != nil && ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return status, err
}
