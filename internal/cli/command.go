package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
)

// command makes a command that runs action. The number of arguments is checked against the usage line, in which
// WORD is required, [WORD] is optional, and WORD... may be repeated.
func command(use, short string, action func(ctx context.Context, args []string) error) *cobra.Command {
	declared := len(strings.Fields(use)) - 1
	required := declared - strings.Count(use, "[")
	variadic := strings.Contains(use, "...")
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			tooMany := len(args) > declared && !variadic
			if len(args) < required || tooMany {
				return errors.New("usage: " + cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return action(cmd.Context(), args) },
	}
}

// parentCommand makes a command that only holds subcommands. By itself it prints its help, and an unknown
// subcommand is an error.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// queryCommand makes a command that gets one route of the API, and prints the response with show, or as JSON
// if --json is given.
func queryCommand[T any](a *app, use, short string, route routeFunc, show func(T)) *cobra.Command {
	var asJSON bool
	cmd := command(use, short, func(ctx context.Context, args []string) error {
		response, err := client.Get[T](ctx, a.api, route(args))
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(a, response)
		}
		show(response)
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// tablePrinter returns a function that prints a table with a row for each item, or ifEmpty when there are no items.
func tablePrinter[T any](a *app, ifEmpty string, header []string, row func(T) []string) func([]T) {
	return func(items []T) {
		if len(items) == 0 {
			a.notef("%s", ifEmpty)
			return
		}
		rows := [][]string{header}
		for _, item := range items {
			rows = append(rows, row(item))
		}
		a.stdout.list(rows, 1)
	}
}

// field is one labelled line of a record that a show command prints.
type field struct{ label, value string }

// printFields prints the fields that have a value, in two columns.
func (a *app) printFields(fields []field) {
	var rows [][]string
	for _, f := range fields {
		if f.value != "" {
			rows = append(rows, []string{f.label, f.value})
		}
	}
	a.stdout.table(rows)
}
