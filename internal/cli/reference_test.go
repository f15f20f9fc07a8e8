package cli

import (
	_ "embed"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

//go:embed testdata/commands-introduction.md
var referenceIntroduction string

// commandTree returns the CLI's commands, without a terminal or an environment.
func commandTree() *cobra.Command {
	return newApp(System{Out: io.Discard, Err: io.Discard, Getenv: func(string) string { return "" }}).root()
}

// allCommands returns the commands below parent, each before its own subcommands.
func allCommands(parent *cobra.Command) []*cobra.Command {
	var all []*cobra.Command
	for _, cmd := range parent.Commands() {
		all = append(all, cmd)
		all = append(all, allCommands(cmd)...)
	}
	return all
}

// TestCommandReference checks that docs/commands.md says what the help does.
func TestCommandReference(t *testing.T) {
	const file = "../../docs/commands.md"
	want := commandReference(commandTree())
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("docs/commands.md is out of date: run `go test ./internal/cli -run CommandReference -update` (-want +got):\n%s", diff)
	}
}

// commandReference returns the page: an index of the commands, and then a section for each group of them.
func commandReference(root *cobra.Command) string {
	var index, sections strings.Builder
	index.WriteString("\n| Group | Commands |\n|---|---|\n")
	for _, group := range root.Groups() {
		fmt.Fprintf(&sections, "\n## %s\n", group.ID)
		var links []string
		for _, cmd := range root.Commands() {
			if cmd.GroupID != group.ID {
				continue
			}
			links = append(links, fmt.Sprintf("[%s](#dispatch-%[1]s)", cmd.Name()))
			writeCommand(&sections, "###", cmd)
		}
		fmt.Fprintf(&index, "| %s | %s |\n", group.ID, strings.Join(links, ", "))
	}
	return referenceIntroduction + index.String() + sections.String()
}

func writeCommand(page *strings.Builder, heading string, cmd *cobra.Command) {
	fmt.Fprintf(page, "\n%s %s\n\n", heading, cmd.CommandPath())
	if cmd.Use != cmd.Name() {
		fmt.Fprintf(page, "`%s %s`\n\n", cmd.Parent().CommandPath(), cmd.Use)
	}
	if cmd.Long != "" {
		fmt.Fprintln(page, cmd.Long)
	} else {
		fmt.Fprintln(page, cmd.Short+".")
	}
	for _, alias := range cmd.Aliases {
		fmt.Fprintf(page, "`%s %s` is the same command.\n", cmd.Parent().CommandPath(), alias)
	}
	if lines := examples[cmd.CommandPath()]; len(lines) > 0 {
		fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.Join(lines, "\n"))
	}
	writeFlags(page, cmd)
	for _, child := range cmd.Commands() {
		writeCommand(page, heading+"#", child)
	}
}

// writeFlags writes the table of a command's flags. Where it has many of those of run, it only names them.
func writeFlags(page *strings.Builder, cmd *cobra.Command) {
	const manyShared = 6
	runCommand, _, _ := cmd.Root().Find([]string{"run"}) // Without it, all flags get a row.
	var allRows, ownRows, shared []string
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		allRows = append(allRows, flagRow(f))
		if ofRun := runCommand.Flags().Lookup(f.Name); cmd != runCommand && ofRun != nil && ofRun.Usage == f.Usage {
			shared = append(shared, "`--"+f.Name+"`")
		} else {
			ownRows = append(ownRows, flagRow(f))
		}
	})
	rows := allRows
	if len(shared) >= manyShared {
		rows = ownRows
	}
	if len(rows) > 0 {
		fmt.Fprintf(page, "\n| Flag | Meaning |\n|---|---|\n%s", strings.Join(rows, ""))
	}
	if len(shared) >= manyShared {
		fmt.Fprintf(page, "\nThese flags are as for [run](#dispatch-run): %s.\n", strings.Join(shared, ", "))
	}
}

func flagRow(f *pflag.Flag) string {
	value, meaning := pflag.UnquoteUsage(f)
	name := strings.TrimSpace("--" + f.Name + " " + value)
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	switch f.DefValue {
	case "", "0", "false", "[]":
	default:
		meaning += " (default: `" + f.DefValue + "`)"
	}
	return fmt.Sprintf("| `%s` | %s |\n", name, strings.ReplaceAll(meaning, "|", `\|`))
}
