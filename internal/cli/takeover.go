package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/coder/websocket"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) takeOverCommand() *cobra.Command {
	var keep bool
	cmd := command("takeover RUN|SPACE", "Pause a space's agent, and get a sandboxed shell in its worktree", func(ctx context.Context, args []string) error {
		space, err := a.findSpaceByNameOrRun(ctx, args[0])
		if err != nil {
			return err
		}
		handBackLine := a.program + " handback " + shellQuote(space.Name)
		a.hintf("Taking over the space %s, as soon as no tool is at work there. If you break off, `%s` lets go of it.", space.Name, handBackLine)
		if _, err := client.Post[run.Space](ctx, a.api, a.route("spaces", space.ID, "take-over"), struct{}{}); err != nil {
			return err
		}
		a.notef("The space is yours. Leave the shell when you are done.")
		shellErr := a.openShell(ctx, space)
		if shellErr == nil && !keep {
			return a.handBack(ctx, space, "")
		}
		a.notef("The space stays taken over until `%s`.", handBackLine)
		return shellErr
	})
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the space when the shell ends")
	return cmd
}

// findSpaceByNameOrRun returns the space of that name, or else the space of the run with that id. In the second case
// the command goes on in the run's workspace.
func (a *app) findSpaceByNameOrRun(ctx context.Context, name string) (run.Space, error) {
	space, spaceErr := client.Get[run.Space](ctx, a.api, a.route("spaces", name))
	if !client.IsMistake(spaceErr) {
		return space, spaceErr
	}
	log, err := a.getRun(ctx, name)
	if err != nil {
		return run.Space{}, spaceErr
	}
	a.workspace = log.WorkspaceID
	return client.Get[run.Space](ctx, a.api, a.route("spaces", log.SpaceID))
}

// openShell connects standard input and output to a shell in the space, over a WebSocket, until that shell exits.
func (a *app) openShell(ctx context.Context, space run.Space) error {
	fd, atTerminal := terminalFD(a.In)
	query := url.Values{}
	if atTerminal {
		query.Set("term", cmp.Or(a.Getenv("TERM"), "xterm"))
	}
	if identity := gitUser(ctx, nil); identity != nil {
		query.Set("name", identity.Name)
		query.Set("email", identity.Email)
	}
	conn, header, err := a.dialWebSocket(ctx, a.routeWith(query, "spaces", space.ID, "shell"))
	if err != nil {
		return err
	}
	defer conn.CloseNow() //nolint:errcheck // How the shell ended has been reported by then.

	switch {
	case atTerminal && header.Get(api.NoTerminalHeader) != "":
		a.hintf("The server has no terminal to give: the shell shows no prompt, and takes a line at a time. `exit` leaves it.")
	case atTerminal:
		saved, err := term.MakeRaw(fd)
		if err != nil {
			return fmt.Errorf("put the terminal in raw mode: %w", err)
		}
		defer term.Restore(fd, saved) //nolint:errcheck // Nothing more can be done for the terminal if this fails.
		stopForwarding := forwardTerminalSize(ctx, conn, fd)
		defer stopForwarding()
	}

	stream := websocket.NetConn(ctx, conn, websocket.MessageBinary)
	go func() {
		_, _ = io.Copy(stream, a.In)
		sendShellControl(ctx, conn, api.ShellControl{EndOfInput: true})
	}()
	if _, err := io.Copy(a.Out, stream); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// dialWebSocket opens a WebSocket to a route, and returns the response's header too. It gives up if the server freezes.
func (a *app) dialWebSocket(ctx context.Context, route string) (*websocket.Conn, http.Header, error) {
	address, header, err := a.api.Address(route)
	if err != nil {
		return nil, nil, err
	}
	dialCtx, stopWatching := a.api.WatchServer(ctx, address)
	conn, response, err := websocket.Dial(dialCtx, address, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial closes it.
	cause := context.Cause(dialCtx)
	stopWatching()
	switch {
	case err == nil:
		return conn, response.Header, nil
	case response != nil && response.StatusCode != http.StatusSwitchingProtocols:
		return nil, nil, client.RefusalOf(response)
	case cause != nil:
		return nil, nil, cause
	}
	return nil, nil, err
}

// sendShellControl sends a control message. It returns no error, because a broken connection also fails the read of
// the shell's output, and is reported there.
func sendShellControl(ctx context.Context, conn *websocket.Conn, message api.ShellControl) {
	data, _ := json.Marshal(message)
	_ = conn.Write(ctx, websocket.MessageText, data)
}

// forwardTerminalSize sends the terminal's size to the shell, now and after each change, until stop is called.
func forwardTerminalSize(ctx context.Context, conn *websocket.Conn, fd int) (stop func()) {
	resized, release := watchSize()
	stopped := make(chan struct{})
	go func() {
		for {
			if columns, rows, err := term.GetSize(fd); err == nil {
				sendShellControl(ctx, conn, api.ShellControl{Columns: uint16(columns), Rows: uint16(rows)})
			}
			select {
			case <-resized:
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		release()
		close(stopped)
	}
}
