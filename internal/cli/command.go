package cli

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
)

// command makes a command whose arguments are counted from its usage line: WORD is required, [WORD] optional, and WORD... repeats.
func command(use, short string, do func(ctx context.Context, args []string) error) *cobra.Command {
	words := strings.Fields(use)[1:]
	required := len(words) - strings.Count(use, "[")
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < required || (len(args) > len(words) && !strings.Contains(use, "...")) {
				return errors.New("usage: " + cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return do(cmd.Context(), args) },
	}
}

// parent makes a command that only holds others. An unknown one is an error, not a request for help.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}

// query makes a command that reads one route, and prints the answer for people or, with --json, as it is.
func query[T any](a *app, use, short string, route func(args []string) string, show func(T)) *cobra.Command {
	var asJSON bool
	cmd := command(use, short, func(ctx context.Context, args []string) error {
		answer, err := client.Get[T](ctx, a.api, route(args))
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(a, answer)
		}
		show(answer)
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func runRoute(rest ...string) func([]string) string {
	return func(args []string) string { return client.Route(nil, append([]string{"runs", args[0]}, rest...)...) }
}

// route is a route within the chosen workspace.
func (a *app) route(segments ...string) string { return a.routeWith(url.Values{}, segments...) }

func (a *app) routeWith(query url.Values, segments ...string) string {
	query.Set("workspace", a.workspace)
	return client.Route(query, segments...)
}

// listing is the route function of a query that takes no arguments.
func (a *app) listing(segments ...string) func([]string) string {
	return func([]string) string { return a.route(segments...) }
}

// list prints a table with a row for each item, or says that there are none.
func list[T any](a *app, none string, header []string, row func(T) []string) func([]T) {
	return func(items []T) {
		if len(items) == 0 {
			a.err.line(plain, "%s", none)
			return
		}
		rows := [][]string{header}
		for _, item := range items {
			rows = append(rows, row(item))
		}
		a.out.table(rows)
	}
}

// done reports a success, if err is nil, and returns err.
func (a *app) done(err error, format string, args ...any) error {
	if err == nil {
		a.err.line(plain, format, args...)
	}
	return err
}

// byID is the route function of a query whose one argument names a record.
func (a *app) byID(collection string) func([]string) string {
	return func(args []string) string { return a.route(collection, args[0]) }
}

// fields prints labelled values, without those that are empty.
func (a *app) fields(rows ...[]string) {
	a.out.table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}
