package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
)

func (a *app) doctorCommand() *cobra.Command {
	return command("doctor", "Check all that a run needs, and say how to fix what is missing", func(ctx context.Context, _ []string) error {
		checks, err := a.getChecks(ctx)
		switch {
		case refusedWith(err, http.StatusForbidden):
			checks = []api.Check{{Name: "server", OK: true, Detail: "it answers, and takes your token. Only its owner can see the other checks"}}
		case err != nil:
			checks = []api.Check{{Name: "server", Detail: err.Error()}}
		}
		var status error
		for _, check := range checks {
			mark, look := "✓", green
			if !check.OK {
				mark, look = "✗", red
				status = exitFailed
			}
			a.stdout.write(look, fmt.Sprintf("%s %-10s ", mark, check.Name))
			a.stdout.write(plain, check.Detail+"\n")
		}
		return status
	})
}

// getChecks has the server run its checks. It tells the server which providers this shell has keys for, but not the keys.
func (a *app) getChecks(ctx context.Context) ([]api.Check, error) {
	if err := a.ensureServer(ctx); err != nil {
		return nil, err
	}
	var providers []string
	for _, key := range a.caller().Keys {
		providers = append(providers, string(key.Provider))
	}
	return client.Get[[]api.Check](ctx, a.api, a.routeWith(url.Values{"keys": {strings.Join(providers, " ")}}, "checks"))
}
