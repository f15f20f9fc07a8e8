package cli

import (
	"context"
	"net/url"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// routeFunc builds an API route from a command's arguments. It is called after the flags have been parsed.
type routeFunc func(args []string) string

// route returns an API route in the workspace that --workspace names.
func (a *app) route(segments ...string) string {
	return a.routeWith(url.Values{}, segments...)
}

// routeWith is route with more query parameters.
func (a *app) routeWith(query url.Values, segments ...string) string {
	query.Set("workspace", a.workspace)
	return client.Route(query, segments...)
}

// runRoute returns the route of a run, or of something below it. A run's id is unique across workspaces.
func runRoute(runID string, below ...string) string {
	return client.Route(nil, append([]string{"runs", runID}, below...)...)
}

// collectionRoute is for a command that lists one of the workspace's collections.
func (a *app) collectionRoute(collection string) routeFunc {
	return func([]string) string { return a.route(collection) }
}

// recordRoute is for a command whose first argument names a record in one of the workspace's collections.
func (a *app) recordRoute(collection string) routeFunc {
	return func(args []string) string { return a.route(collection, args[0]) }
}

// runArgRoute is for a command whose first argument names a run.
func runArgRoute(below ...string) routeFunc {
	return func(args []string) string { return runRoute(args[0], below...) }
}

// postToRun posts one of a run's actions, such as "stop" or "retry", and returns the run that the server answers with.
func (a *app) postToRun(ctx context.Context, runID, action string, message api.Message) (run.Log, error) {
	return client.Post[run.Log](ctx, a.api, runRoute(runID, action), message)
}
