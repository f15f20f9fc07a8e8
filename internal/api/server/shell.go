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

// shell serves a sandboxed shell over a WebSocket: on a terminal if the request names one, else on pipes. It ends with the take-over, or with its user's rights.
func (s *server) shell(w http.ResponseWriter, r *http.Request) error {
	space, _, err := s.heldSpace(r)
	if err = cmp.Or(err, s.elsewhere(space)); err != nil {
		return err
	}
	if !space.TakeOver.Still {
		return run.Invalidf("an agent may still be at work in the space %s: `dispatch takeover` waits for it", space.Name)
	}
	ctx, end := context.WithCancel(r.Context())
	defer end()
	human := run.GitIdentity{Name: r.FormValue("name"), Email: r.FormValue("email")}
	if member := who(ctx).CoAuthor(); member != nil {
		human = *member
	}
	terminal := r.FormValue("term")
	if !proc.HasPTY {
		terminal = ""
		w.Header().Set(api.NoTerminalHeader, "true")
	}
	cmd, err := s.Spaces.Shell(ctx, space, human, terminal)
	if err != nil {
		return err
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	conn.SetReadLimit(1 << 20)
	go func() {
		defer end()
		_ = s.DB.Await(ctx, func() (bool, error) {
			now, err := s.DB.Space(ctx, space.ID)
			return s.revoked(r) || (err == nil && (now.TakeOver == nil || now.TakeOver.ID != space.TakeOver.ID)), nil
		}, store.QueueTopic(space.ID), store.Membership)
	}()
	status, reason := websocket.StatusNormalClosure, ""
	if err := serveShell(r.Context(), conn, cmd, terminal != "", end); err != nil {
		status, reason = websocket.StatusInternalError, run.Headline(err.Error(), 30)
	}
	_ = conn.Close(status, reason)
	return nil
}

// serveShell returns once the shell has exited, with whatever status. hangUp is called if the client goes first.
func serveShell(ctx context.Context, conn *websocket.Conn, cmd *exec.Cmd, onTerminal bool, hangUp func()) (err error) {
	output := websocket.NetConn(ctx, conn, websocket.MessageBinary)
	var input io.WriteCloser
	var terminal *os.File
	if onTerminal {
		terminal, err = pty.Start(cmd)
		input = terminal
	} else {
		cmd.Stdout, cmd.Stderr = output, output
		if input, err = cmd.StdinPipe(); err == nil {
			err = cmd.Start()
		}
	}
	if err != nil {
		return err
	}
	defer input.Close()
	go func() {
		defer hangUp()
		for {
			kind, data, err := conn.Read(ctx)
			var control api.ShellControl
			switch {
			case err != nil:
				return
			case kind == websocket.MessageBinary:
				_, _ = input.Write(data) // it fails only once the shell has exited
			case json.Unmarshal(data, &control) != nil || control.EndOfInput:
				_ = input.Close()
			case onTerminal:
				_ = pty.Setsize(terminal, &pty.Winsize{Cols: cmp.Or(control.Columns, 80), Rows: cmp.Or(control.Rows, 24)})
			}
		}
	}()
	if onTerminal {
		_, _ = io.Copy(output, terminal)
	}
	_ = cmd.Wait()
	return nil
}
