package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/platform/version"
)

func (a *app) statusCommand() *cobra.Command {
	return query(a, "status", "Exit 0 if the server is ready; start nothing", func([]string) string { return "status" }, func(s api.Status) {
		if s.PID == 0 { // a member is told no more
			a.out.table([][]string{{"Server", "ready, host " + s.Host}, {"Version", s.Version}, {"Sandbox", cmp.Or(s.Sandbox, "none")}})
			return
		}
		a.out.table([][]string{
			{"Server", fmt.Sprintf("ready, pid %d, host %s", s.PID, s.Host)}, {"Version", s.Version},
			{"Data folder", s.Home}, {"Database", s.Database}, {"Temporal", s.Temporal},
			{"Sandbox", cmp.Or(s.Sandbox, "none: see `dispatch doctor`")}, {"Worktrees", s.Worktree}, {"Open runs", strconv.Itoa(s.OpenRuns)},
		})
	})
}

func (a *app) versionCommand() *cobra.Command {
	return command("version", "Print this program's version; status prints the server's", func(context.Context, []string) error {
		a.out.line(plain, "dispatch %s", version.String())
		return nil
	})
}

func (a *app) upCommand() *cobra.Command {
	return command("up", "Start a server in the background, unless one is up", func(ctx context.Context, _ []string) error {
		if err := a.up(ctx); err != nil {
			return err
		}
		status, err := client.Get[api.Status](ctx, a.api, "status")
		if err == nil {
			a.err.line(plain, "The server is ready, with its data in %s.", status.Home)
		}
		return err
	})
}

func (a *app) downCommand() *cobra.Command {
	return command("down", "Stop the server; running agents wait for the next one", func(ctx context.Context, _ []string) error {
		open, err := a.api.Down(ctx)
		switch {
		case errors.Is(err, client.ErrNoServer) && !a.api.Home.Held():
			a.err.line(plain, "No server is running.")
		case err != nil:
			return err
		case open > 0:
			a.err.line(plain, "Stopped the server, with %s open. `%s up` lets the work go on; after 24 hours, an agent that is left alone ends.", plural(open, "run"), a.name)
		default:
			a.err.line(plain, "Stopped the server.")
		}
		return nil
	})
}

func (a *app) envCommand() *cobra.Command {
	return command("env", "Print the exports that point the temporal CLI at the server", func(ctx context.Context, _ []string) error {
		pairs, err := client.Get[[]string](ctx, a.api, "env")
		for _, pair := range pairs {
			name, value, _ := strings.Cut(pair, "=")
			a.out.line(plain, "export %s=%s", name, quoted(value))
		}
		return err
	})
}

func (a *app) doctorCommand() *cobra.Command {
	return command("doctor", "Check all that a run needs, and say how to mend what is missing", func(ctx context.Context, _ []string) error {
		var checks []api.Check
		var mine []string
		for _, key := range a.caller().Keys {
			mine = append(mine, string(key.Provider))
		}
		err := a.up(ctx)
		if err == nil {
			checks, err = client.Get[[]api.Check](ctx, a.api, a.routeWith(url.Values{"keys": {strings.Join(mine, " ")}}, "checks"))
		}
		if refusal, ok := errors.AsType[*client.Refusal](err); ok && refusal.Status == http.StatusForbidden {
			checks = []api.Check{{Name: "server", OK: true, Detail: "it answers, and takes your token. Only its owner can see the other checks"}}
		} else if err != nil {
			checks = []api.Check{{Name: "server", Detail: err.Error()}}
		}
		var status error
		for _, check := range checks {
			mark, look := "✓", green
			if !check.OK {
				mark, look, status = "✗", red, exitFailed
			}
			a.out.write(look, fmt.Sprintf("%s %-10s ", mark, check.Name))
			a.out.write(plain, check.Detail+"\n")
		}
		return status
	})
}
