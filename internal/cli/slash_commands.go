package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/cli/live"
	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// commandName matches what follows the slash of a command, and not that of a path such as /etc/hosts.
var commandName = regexp.MustCompile(`^[\pL\pN_:?-]*$`)

// spaceCommands are the slash commands that the server carries out.
func spaceCommands() []live.Completion {
	return []live.Completion{
		{Word: "/" + string(directive.Plan), Help: "switch to plan mode, and plan what follows"},
		{Word: "/" + string(directive.Todo), Help: "show or add to the space's to-do list"},
		{Word: "/" + string(directive.Compact), Help: "have the conversation summarised"},
		{Word: "/" + string(directive.Goal), Help: "work until it is done; takes --budget, --max, --days and --check"},
		{Word: "/" + string(directive.Loop), Help: "work on it in pass after pass; takes the same"},
	}
}

// checkCommand refuses a message that starts with a mistyped slash command, since the server would hand that to an agent
// as plain text, at a cost. With strict it refuses every unknown command, and otherwise only one that resembles a known one.
// The commands of the checkouts in repos count as known, and a message that starts with a space is never refused.
func (a *app) checkCommand(ctx context.Context, text string, repos []string, strict bool) error {
	name, _, isCommand := directive.Command(text)
	// The server itself refuses an unknown /skill:NAME.
	if !isCommand || strings.HasPrefix(text, " ") || !commandName.MatchString(name) || strings.HasPrefix(name, "skill:") {
		return nil
	}
	word := "/" + name
	isWord := func(command live.Completion) bool { return strings.EqualFold(command.Word, word) }
	if slices.ContainsFunc(spaceCommands(), isWord) {
		return nil
	}
	known := slices.Concat(spaceCommands(), a.skillCommands(ctx), repoCommands(ctx, repos))
	if slices.ContainsFunc(known, isWord) {
		return nil
	}

	const escape = "To send it as it is, put a space before it"
	for _, command := range localCommands() {
		if command.name == name {
			return run.Invalidf("%s works only at the start of a line in `%s chat`. %s", word, a.program, escape)
		}
		known = append(known, live.Completion{Word: "/" + command.name})
	}
	for _, command := range known {
		if directive.Resembles(word, strings.ToLower(command.Word)) {
			return run.Invalidf("there is no command %.40s: did you mean %s? %s", word, command.Word, escape)
		}
	}
	if strict {
		return run.Invalidf("there is no command %.40s: /help lists them. %s", word, escape)
	}
	return nil
}

// isMistake reports whether an error is about what the user asked for, so that asking again cannot help.
func isMistake(err error) bool { return run.IsInvalid(err) || client.IsMistake(err) }

// skillCommands returns the workspace's skills as commands, or none if the server does not answer at once.
func (a *app) skillCommands(ctx context.Context) (commands []live.Completion) {
	workspaces := quickly[api.Viewer](ctx, a, "viewer").Workspaces
	for _, workspace := range workspaces {
		isNamed := strings.EqualFold(workspace.Name, a.workspace) || workspace.ID == a.workspace
		isImplied := a.workspace == "" && (workspace.Default || len(workspaces) == 1)
		if !isNamed && !isImplied {
			continue
		}
		for _, skill := range workspace.Skills {
			commands = append(commands, live.Completion{Word: "/" + skill.Name, Help: skill.Description})
		}
	}
	return commands
}

// repoCommands returns the commands and the skills of those repos that are checkouts on this machine.
func repoCommands(ctx context.Context, repos []string) (commands []live.Completion) {
	for _, repo := range repos {
		checkout, err := userrepo.Inspect(ctx, repo)
		if err != nil {
			continue
		}
		tracked, err := git.User(checkout.Root).Records(ctx, "ls-files", "-z")
		if err != nil {
			continue
		}
		// A mistake in the repo's set-up is reported by the run.
		setup, _ := agentsetup.Read(setupFiles{checkout.Root, slices.DeleteFunc(tracked, func(name string) bool { return !agentsetup.Wanted(name) })})
		for _, command := range slices.Concat(setup.Skills, setup.Commands) {
			commands = append(commands, live.Completion{Word: "/" + command.Name, Help: command.Description})
			// A command in a subfolder also answers to its own name alone.
			if i := strings.LastIndexByte(command.Name, ':'); i >= 0 {
				commands = append(commands, live.Completion{Word: "/" + command.Name[i+1:], Help: command.Description})
			}
		}
	}
	return commands
}

// setupFiles are the files of a checkout that agentsetup reads.
type setupFiles struct {
	root  string
	paths []string
}

func (f setupFiles) Paths() []string { return f.paths }

func (f setupFiles) Read(path string) ([]byte, error) {
	file, err := os.OpenInRoot(f.root, filepath.FromSlash(path))
	if err != nil {
		return nil, os.ErrNotExist // A link that leaves the repo is no file to a run either.
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, agentsetup.MaxFileBytes+1))
}
