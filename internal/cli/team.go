package cli

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/api/teamfile"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (a *app) applyCommand() *cobra.Command {
	var file string
	var dryRun bool
	cmd := command("apply [FILE]", "Make workspaces, agents, repos, skills and rules as a team file says", func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			if file != "" {
				return run.Invalidf("name one team file, with or without -f")
			}
			file = args[0]
		}
		wanted, err := a.loadTeam(file)
		if err != nil {
			return err
		}
		if err := a.up(ctx); err != nil {
			return err
		}
		changes, err := client.Post[[]teamfile.Change](ctx, a.api, client.Route(url.Values{"dryRun": {strconv.FormatBool(dryRun)}}, "team"), wanted)
		if err != nil {
			return err
		}
		for i, change := range changes {
			if len(wanted) > 1 && (i == 0 || change.Workspace != changes[i-1].Workspace) {
				a.out.line(bold, "%s:", change.Workspace)
			}
			a.out.line(plain, "%s", change)
		}
		switch {
		case len(changes) == 0:
			a.err.line(plain, "Nothing to change.")
		case dryRun:
			a.err.line(plain, "That would be %s. Nothing was changed.", plural(len(changes), "change"))
		default:
			a.err.line(plain, "Made %s.", plural(len(changes), "change"))
		}
		return nil
	})
	cmd.Flags().StringVarP(&file, "file", "f", "", "the team `file`, or - for standard input")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would change")
	return cmd
}

func (a *app) loadTeam(path string) (teamfile.Team, error) {
	source := a.In
	if path == "" {
		return nil, run.Invalidf("name the team file with -f; examples/team/team.yaml is one to start from")
	}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, run.Invalidf("%v", err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, teamfile.MaxFileBytes+1))
	if err != nil {
		return nil, run.Invalidf("%v", err)
	}
	return teamfile.Load(path, data, a.workspace)
}

func (a *app) exportCommand() *cobra.Command {
	return command("export", "Print the workspaces as a team file", func(ctx context.Context, _ []string) error {
		all, err := client.Get[teamfile.Team](ctx, a.api, "team")
		if err != nil {
			return err
		}
		if all = slices.DeleteFunc(all, func(w teamfile.Workspace) bool { return a.workspace != "" && !strings.EqualFold(w.Name, a.workspace) }); len(all) == 0 {
			return run.Invalidf("there is no workspace %q: leave --workspace out to export all", a.workspace)
		}
		text, err := teamfile.Export(all)
		if err != nil {
			return err
		}
		if _, ok := terminal(a.Out); ok {
			a.out.write(plain, string(text))
			return nil
		}
		_, err = a.Out.Write(text)
		return err
	})
}

func (a *app) agentsCommand() *cobra.Command {
	return query(a, "agents", "List the agents, and what each is doing", a.listing("agents"),
		list(a, "No agents.", []string{"AGENT", "STATE", "ROLE", "RUNS ON", "THIS MONTH", "LATEST"}, func(p team.Presence) []string {
			name, latest := p.Name, ""
			if p.Default {
				name += " (default)"
			}
			if p.Lifecycle == automation.Paused {
				p.State += ", paused"
			}
			if p.Run != nil {
				latest = run.ShortID(p.Run.ID) + ", " + age(p.Run.CreatedAt) + " ago: " + run.Headline(cmp.Or(labelled("waits for", p.Run.WaitingFor), p.Run.Task), 50)
			}
			standing := p.Standing
			return []string{name, p.State, run.Headline(p.Role, 30), listed(cmp.Or(string(p.Adapter), string(run.Builtin)), string(p.Model)), standing.String(), latest}
		}))
}

func (a *app) memoryCommand() *cobra.Command {
	show := list(a, "No such facts. `"+a.name+" memory add` records one.", []string{"ID", "BY", "AGE", "FACT"}, func(m team.Memory) []string {
		return []string{run.ShortID(m.ID), m.Author, age(m.Time), m.Text}
	})
	return parent("memory", "Keep the facts that a workspace's agents should know",
		query(a, "ls", "List the facts, newest first", a.listing("memory"), show),
		query(a, "search QUERY...", "Find the facts about something", func(args []string) string {
			return a.routeWith(url.Values{"query": {strings.Join(args, " ")}}, "memory")
		}, show),
		command("add TEXT...", "Record a fact, and print its id", func(ctx context.Context, args []string) error {
			text, err := a.text(args)
			if err != nil {
				return err
			}
			memory, err := client.Post[team.Memory](ctx, a.api, a.route("memory"), api.Message{Text: text})
			if err == nil {
				a.out.line(plain, "%s", memory.ID)
			}
			return err
		}),
		command("rm ID", "Forget a fact", func(ctx context.Context, args []string) error {
			memory, err := client.Delete[team.Memory](ctx, a.api, a.route("memory", args[0]))
			return a.done(err, "Forgot: %s", run.Headline(memory.Text, 100))
		}),
	)
}
