package cli

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
)

func (a *app) statusCommand() *cobra.Command {
	route := func([]string) string { return "status" }
	return queryCommand(a, "status", "Show the server's status, and exit 0 if it is ready", route, a.printStatus)
}

func (a *app) printStatus(status api.Status) {
	// The server gives its pid and its configuration only to its owner, not to members.
	if status.PID == 0 {
		a.stdout.table([][]string{
			{"Server", "ready, host " + status.Host},
			{"Version", status.Version},
			{"Sandbox", cmp.Or(status.Sandbox, "none")},
		})
		return
	}
	a.stdout.table([][]string{
		{"Server", fmt.Sprintf("ready, pid %d, host %s", status.PID, status.Host)},
		{"Version", status.Version},
		{"Data folder", status.Home},
		{"Database", status.Database},
		{"Temporal", status.Temporal},
		{"Sandbox", cmp.Or(status.Sandbox, "none: see `dispatch doctor`")},
		{"Worktrees", status.Worktree},
		{"Open runs", strconv.Itoa(status.OpenRuns)},
	})
}
