package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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

// spaceOf takes a space's name, or the id of a run in it.
func (a *app) spaceOf(ctx context.Context, name string) (run.Space, error) {
	space, err := client.Get[run.Space](ctx, a.api, a.route("spaces", name))
	if client.IsMistake(err) {
		if l, runErr := a.log(ctx, name); runErr == nil {
			a.workspace = l.WorkspaceID
			return client.Get[run.Space](ctx, a.api, a.route("spaces", l.SpaceID))
		}
	}
	return space, err
}

func (a *app) takeOverCommand() *cobra.Command {
	var keep bool
	cmd := command("takeover RUN|SPACE", "Pause a space's agent, and get a sandboxed shell in its worktree", func(ctx context.Context, args []string) error {
		space, err := a.spaceOf(ctx, args[0])
		if err != nil {
			return err
		}
		back := a.name + " handback " + quoted(space.Name)
		a.err.line(dim, "Taking over the space %s, as soon as no tool is at work there. If you break off, `%s` lets go of it.", space.Name, back)
		if _, err := client.Post[run.Space](ctx, a.api, a.route("spaces", space.ID, "take-over"), struct{}{}); err != nil {
			return err
		}
		a.err.line(plain, "The space is yours. Leave the shell when you are done.")
		if err := a.shell(ctx, space); err != nil || keep {
			a.err.line(plain, "The space stays taken over until `%s`.", back)
			return err
		}
		return a.handBack(ctx, space, "")
	})
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the space when the shell ends")
	return cmd
}

func (a *app) handBackCommand() *cobra.Command {
	return command("handback RUN|SPACE [NOTE...]", "End a take-over, and tell the agent what changed", func(ctx context.Context, args []string) error {
		space, err := a.spaceOf(ctx, args[0])
		if err != nil {
			return err
		}
		note, err := a.text(args[1:])
		if err != nil {
			return err
		}
		return a.handBack(ctx, space, note)
	})
}

func (a *app) handBack(ctx context.Context, space run.Space, note string) error {
	report, err := client.Post[string](ctx, a.api, a.route("spaces", space.ID, "hand-back"), api.Message{Text: note})
	if err == nil {
		a.err.line(plain, "Handed back. %s", cmp.Or(labelled("The agent is told:\n", report), "Nothing had changed."))
	}
	return err
}

// shell joins this terminal, or these pipes, to a shell on the server.
func (a *app) shell(ctx context.Context, space run.Space) error {
	fd, tty := terminal(a.In)
	query := url.Values{"workspace": {a.workspace}}
	if tty {
		query.Set("term", cmp.Or(a.Getenv("TERM"), "xterm"))
	}
	if human := gitUser(ctx, nil); human != nil {
		query["name"], query["email"] = []string{human.Name}, []string{human.Email}
	}
	address, header, err := a.api.Address(client.Route(query, "spaces", space.ID, "shell"))
	if err != nil {
		return err
	}
	dialing, stopWatching := a.api.WatchServer(ctx, address)
	conn, response, err := websocket.Dial(dialing, address, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial closes it
	if cause := context.Cause(dialing); err != nil && cause != nil {
		err = cause
	}
	stopWatching()
	if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return client.RefusalOf(response)
	} else if err != nil {
		return err
	}
	defer conn.CloseNow() //nolint:errcheck // the shell's end has been reported by then
	if tty && response.Header.Get(api.NoTerminalHeader) != "" {
		a.err.line(dim, "The server has no terminal to give: the shell shows no prompt, and takes a line at a time. `exit` leaves it.")
	} else if tty {
		before, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		defer term.Restore(fd, before) //nolint:errcheck // there is no better state to leave it in
		defer forwardSize(ctx, conn, fd)()
	}
	stream := websocket.NetConn(ctx, conn, websocket.MessageBinary)
	go func() {
		_, _ = io.Copy(stream, a.In)
		control(ctx, conn, api.ShellControl{EndOfInput: true})
	}()
	if _, err := io.Copy(a.Out, stream); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// control needs no error: a broken connection shows where its output is read.
func control(ctx context.Context, conn *websocket.Conn, c api.ShellControl) {
	data, _ := json.Marshal(c)
	_ = conn.Write(ctx, websocket.MessageText, data)
}

func forwardSize(ctx context.Context, conn *websocket.Conn, fd int) (stop func()) {
	resized, release := watchSize()
	stopped := make(chan struct{})
	go func() {
		for {
			if columns, rows, err := term.GetSize(fd); err == nil {
				control(ctx, conn, api.ShellControl{Columns: uint16(columns), Rows: uint16(rows)})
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
