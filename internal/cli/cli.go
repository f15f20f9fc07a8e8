// Package cli is the dispatch command. Results go to stdout, and all else to stderr.
package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"os/user"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/version"
)

// System is the process's surroundings.
type System struct {
	In       io.Reader
	Out, Err io.Writer
	Getenv   func(string) string
}

// exit is an error that has already been reported, and only sets the exit status.
type exit int

// The exit statuses, besides 0.
const (
	exitFailed       exit = 1
	exitUsage        exit = 2
	exitNotDelivered exit = 3
	exitInterrupted  exit = 130
)

func (e exit) Error() string { return "exit status " + strconv.Itoa(int(e)) }

type app struct {
	System
	out, err *screen
	api      *client.Client
	// name is how the user can call this program again.
	name      string
	workspace string
	// started is set once the command line has been understood.
	started bool
}

// Main runs a command line, and returns the exit status.
func Main(ctx context.Context, args []string, system System) int {
	a := &app{System: system, out: newScreen(system.Out, system.Getenv), err: newScreen(system.Err, system.Getenv), name: "dispatch"}
	if _, err := exec.LookPath(a.name); err != nil {
		a.name = args[0]
	}
	root := a.root()
	root.SetArgs(args[1:])
	root.SetOut(system.Out)
	root.SetErr(system.Err)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, reported := errors.AsType[exit](err); reported {
		return int(status)
	}
	a.err.line(red, "dispatch: %v", strings.TrimSpace(err.Error()))
	if !a.started {
		a.err.line(plain, "See `%s --help`.", cmd.CommandPath())
	}
	if _, invalid := errors.AsType[*run.InvalidError](err); invalid || !a.started || client.IsMistake(err) {
		return int(exitUsage)
	}
	return int(exitFailed)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use: "dispatch", Short: "Run coding agents durably, each in a sandbox with its own copy of your repo",
		Example:       "  dispatch run \"fix the flaky test\"\n  dispatch diff RUN\n  dispatch fetch RUN",
		SilenceErrors: true, SilenceUsage: true, Version: version.String(),
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			a.started = true
			return a.connect()
		},
	}
	root.PersistentFlags().StringVar(&a.workspace, "workspace", a.Getenv("DISPATCH_WORKSPACE"), "the workspace, if not the default one")
	root.SetVersionTemplate("dispatch {{.Version}}\n")
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Work", a.runCommand(), a.chatCommand(), a.sendCommand(), a.diffCommand(), a.fetchCommand(), a.demoCommand())
	group("Watch", a.lsCommand(), a.showCommand(), a.attachCommand(), a.eventsCommand(), a.waitCommand(), a.treeCommand(), a.promptCommand(), a.feedCommand(), a.incidentsCommand())
	group("Team", a.agentsCommand(), a.applyCommand(), a.exportCommand(), a.memoryCommand(), a.usersCommand(), a.credentialsCommand())
	group("Control", a.steerCommand(), a.stopCommand(), a.pauseCommand(), a.resumeCommand(), a.retryCommand(), a.takeOverCommand(), a.handBackCommand())
	group("Unattended", a.goalCommand(), a.ticketCommand(), a.orchestrationCommand(), a.followUpCommand(), a.triggerCommand(), a.costsCommand())
	group("Guard", a.approvalsCommand(), a.approveCommand(), a.denyCommand(), a.policyCommand())
	group("Manage", a.spaceCommand(), a.hostsCommand(), a.dfCommand(), a.statusCommand(), a.doctorCommand(), a.upCommand(), a.downCommand(), a.uiCommand(), a.envCommand(), a.versionCommand(), a.backupCommand(), a.restoreCommand())
	return root
}

func (a *app) connect() error {
	a.api = &client.Client{URL: a.Getenv("DISPATCH_URL"), Token: strings.TrimSpace(a.Getenv("DISPATCH_TOKEN")), User: a.Getenv("USER")}
	a.api.Notify = func(text string) { a.err.line(yellow, "%s", text) }
	if account, err := user.Current(); err == nil {
		a.api.User = cmp.Or(a.api.User, account.Username)
	}
	var err error
	a.api.Home, err = home.Find(a.Getenv("DISPATCH_HOME"))
	return err
}

// caller is what this shell brings to a request that may start a run.
func (a *app) caller() api.Caller { return api.Caller{Keys: credential.FromEnv(a.Getenv)} }

func (a *app) up(ctx context.Context, env ...string) error {
	return a.api.Up(ctx, func() { a.err.line(dim, "Starting the server (`%s down` stops it)…", a.name) }, env...)
}

func (a *app) away() {
	a.err.line(yellow, "The server is away. The run goes on, and so will this once it is back…")
}
