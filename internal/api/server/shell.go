package server

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"

	"github.com/coder/websocket"
	"github.com/creack/pty"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	maxShellMessageBytes = 1 << 20
	// maxCloseReasonLength, in characters, keeps a reason within the 123 bytes that a WebSocket's close frame allows.
	maxCloseReasonLength = 30
)

type shellInput struct {
	OnSpace
	Term  string `query:"term" doc:"The terminal type. Without one the shell has no terminal."`
	Name  string `query:"name" doc:"The name on commits made in the shell."`
	Email string `query:"email" doc:"The address on commits made in the shell."`
}

// openShell serves a sandboxed shell over a WebSocket. The shell is killed when the space is handed back, when the user loses
// access, or when the client disconnects.
func (s *server) openShell(w http.ResponseWriter, r *http.Request, in *shellInput) error {
	ctx, kill := context.WithCancel(r.Context())
	defer kill()
	space, _, err := s.findTakenOverSpace(ctx, &in.OnSpace)
	if err != nil {
		return err
	}
	author := run.GitIdentity{Name: in.Name, Email: in.Email}
	if onRecord := in.user.CoAuthor(); onRecord != nil {
		author = *onRecord
	}
	terminal := in.Term
	if !proc.HasPTY {
		terminal = ""
		w.Header().Set(api.NoTerminalHeader, "true")
	}
	cmd, release, err := s.Spaces.TakeOverShell(ctx, space, in.user.ID, author, terminal)
	if err != nil {
		return err
	}
	defer release()

	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil //nolint:nilerr // Accept has already sent an error response
	}
	conn.SetReadLimit(maxShellMessageBytes)
	go func() {
		defer kill()
		s.awaitEndOfAccess(ctx, in.user, space)
	}()
	// The connection uses the request's context, so that it can still be closed properly after the shell has been killed.
	if err := serveShell(r.Context(), conn, cmd, terminal != "", kill); err != nil {
		_ = conn.Close(websocket.StatusInternalError, run.Headline(err.Error(), maxCloseReasonLength))
		return nil
	}
	_ = conn.Close(websocket.StatusNormalClosure, "")
	return nil
}

// awaitEndOfAccess returns when the space's current take-over has ended, the user's access has been revoked, or ctx is done.
func (s *server) awaitEndOfAccess(ctx context.Context, user actor, space run.Space) {
	ended := func() (bool, error) {
		if s.accessRevoked(ctx, user) {
			return true, nil
		}
		current, err := s.DB.Space(ctx, space.ID)
		if err != nil {
			return false, nil //nolint:nilerr // a database outage must not end the shell
		}
		return current.TakeOver == nil || current.TakeOver.ID != space.TakeOver.ID, nil
	}
	_ = s.DB.Await(ctx, ended, store.QueueTopic(space.ID), store.Membership)
}

// serveShell starts the shell, connects it to the WebSocket, and returns once it has exited with any status.
// It calls disconnected if the client goes first.
func serveShell(ctx context.Context, conn *websocket.Conn, cmd *exec.Cmd, onTerminal bool, disconnected func()) error {
	output := websocket.NetConn(ctx, conn, websocket.MessageBinary)
	input, terminal, err := startShell(cmd, output, onTerminal)
	if err != nil {
		return err
	}
	defer input.Close()
	go func() {
		defer disconnected()
		forwardInput(ctx, conn, input, terminal)
	}()
	if terminal != nil {
		_, _ = io.Copy(output, terminal) // reading a terminal fails once the shell has exited
	}
	_ = cmd.Wait()
	return nil
}

// startShell starts cmd on a new terminal, whose output the caller must copy. Without onTerminal it uses pipes, and terminal is nil.
func startShell(cmd *exec.Cmd, output io.Writer, onTerminal bool) (input io.WriteCloser, terminal *os.File, err error) {
	if onTerminal {
		terminal, err = pty.Start(cmd)
		return terminal, terminal, err
	}
	cmd.Stdout = output
	cmd.Stderr = output
	input, err = cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	return input, nil, cmd.Start()
}

// forwardInput passes the client's messages to the shell until the connection ends.
func forwardInput(ctx context.Context, conn *websocket.Conn, input io.WriteCloser, terminal *os.File) {
	for {
		kind, data, err := conn.Read(ctx)
		if err != nil {
			return
		}
		if kind == websocket.MessageBinary {
			_, _ = input.Write(data) // it fails only once the shell has exited
			continue
		}
		var control api.ShellControl
		err = json.Unmarshal(data, &control)
		switch {
		case err != nil, control.EndOfInput:
			_ = input.Close()
		case terminal != nil:
			_ = pty.Setsize(terminal, &pty.Winsize{Cols: cmp.Or(control.Columns, 80), Rows: cmp.Or(control.Rows, 24)})
		}
	}
}
