package shim

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

// KillAndWait kills the process of the shim in dir, and returns once the journal records its exit.
func KillAndWait(ctx context.Context, dir string) error {
	_, err := sendAndWait(ctx, dir, func(conn *Conn) error { return conn.Stop(0) }, io.Discard)
	return err
}

// Wait closes the standard input of the process of the shim in dir, copies all that it prints to output, and returns how it exited.
// If the shim itself died, the exit code is -1.
func Wait(ctx context.Context, dir string, output io.Writer) (journal.Exit, error) {
	return sendAndWait(ctx, dir, (*Conn).CloseStdin, output)
}

// sendAndWait attaches to a shim, sends it one request, and reads its journal up to the process's exit.
func sendAndWait(ctx context.Context, dir string, send func(*Conn) error, output io.Writer) (journal.Exit, error) {
	conn, err := Attach(dir)
	if err != nil {
		return journal.Exit{}, err
	}
	defer conn.Close()
	if err := send(conn); err != nil {
		return journal.Exit{}, err
	}
	for {
		record, found, err := conn.Next()
		switch {
		case errors.Is(err, ErrLost):
			return journal.Exit{Code: -1}, nil
		case err != nil:
			return journal.Exit{}, err
		case !found:
			select {
			case <-conn.Wake():
			case <-ctx.Done():
			}
		case record.Kind == journal.KindExit:
			return *record.Exit, nil
		default:
			if err := printRecord(output, record); err != nil {
				return journal.Exit{}, fmt.Errorf("copy the process's output: %w", err)
			}
		}
		if err := ctx.Err(); err != nil {
			return journal.Exit{}, err
		}
	}
}

// printRecord writes a line of the process's output, or the reason why a resource limit ended the process. It skips other records.
func printRecord(output io.Writer, record journal.Record) error {
	var err error
	switch {
	case record.Kind == journal.KindStdout || record.Kind == journal.KindStderr:
		_, err = fmt.Fprintf(output, "%s\n", record.Data)
	case record.Kind == journal.KindLimit && record.Limit.Fatal:
		_, err = fmt.Fprintln(output, record.Limit.Text)
	}
	return err
}
