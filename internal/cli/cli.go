// Package cli is the dispatch command line. It talks to the server through the HTTP API's client.
//
// Each command is in the file of its name, and root.go lists them all. A command's result goes to stdout, and
// everything else (progress, warnings, hints) goes to stderr, so that scripts can read stdout.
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

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/home"
)

// System holds the standard streams and the environment of the process.
type System struct {
	In       io.Reader
	Out, Err io.Writer
	Getenv   func(string) string
}

// exitStatus is an error that only sets the process's exit status. Whatever caused it has been printed already.
type exitStatus int

// The exit statuses, besides 0.
const (
	exitFailed       exitStatus = 1
	exitUsage        exitStatus = 2
	exitNotDelivered exitStatus = 3
	exitInterrupted  exitStatus = 130
)

func (e exitStatus) Error() string { return "exit status " + strconv.Itoa(int(e)) }

// app is the state that all commands share.
type app struct {
	System
	stdout, stderr *screen
	api            *client.Client
	// program is what the user types to call this program again. Hints use it.
	program string
	// workspace is the value of --workspace. It is empty for the default workspace.
	workspace string
	// parsed is set once the command line has been accepted. An error before that is a usage error.
	parsed bool
}

func newApp(system System) *app {
	return &app{
		System:  system,
		stdout:  newScreen(system.Out, system.Getenv),
		stderr:  newScreen(system.Err, system.Getenv),
		program: "dispatch",
	}
}

// Main runs a command line, and returns the exit status.
func Main(ctx context.Context, args []string, system System) int {
	a := newApp(system)
	if _, err := exec.LookPath(a.program); err != nil {
		a.program = args[0]
	}
	root := a.root()
	root.SetArgs(args[1:])
	root.SetOut(system.Out)
	root.SetErr(system.Err)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, reported := errors.AsType[exitStatus](err); reported {
		return int(status)
	}
	a.stderr.line(red, "dispatch: %v", strings.TrimSpace(err.Error()))
	if !a.parsed {
		a.notef("See `%s --help`.", cmd.CommandPath())
		return int(exitUsage)
	}
	return int(exitStatusOfError(err))
}

// exitStatusOfError tells a request that was refused from one that failed.
func exitStatusOfError(err error) exitStatus {
	_, invalid := errors.AsType[*run.InvalidError](err)
	if invalid || client.IsMistake(err) {
		return exitUsage
	}
	return exitFailed
}

// initClient sets up the API client from the environment. It does not contact the server.
func (a *app) initClient() error {
	a.api = &client.Client{
		URL:    a.Getenv("DISPATCH_URL"),
		Token:  strings.TrimSpace(a.Getenv("DISPATCH_TOKEN")),
		User:   a.Getenv("USER"),
		Notify: func(text string) { a.warnf("%s", text) },
	}
	if account, err := user.Current(); err == nil {
		a.api.User = cmp.Or(a.api.User, account.Username)
	}
	var err error
	a.api.Home, err = home.Find(a.Getenv("DISPATCH_HOME"))
	return err
}

// caller returns the provider keys in this shell's environment, to send with a request that may start a run.
func (a *app) caller() api.Caller {
	return api.Caller{Keys: credential.FromEnv(a.Getenv)}
}

// ensureServer starts a local server unless one is running. A server that it starts gets env as extra variables.
func (a *app) ensureServer(ctx context.Context, env ...string) error {
	starting := func() { a.hintf("Starting the server (`%s down` stops it)…", a.program) }
	return a.api.Up(ctx, starting, env...)
}

// getRun reads a run by its id, or a prefix of it. If the server is just starting, it waits for that.
func (a *app) getRun(ctx context.Context, runID string) (run.Log, error) {
	a.api.AwaitStart(ctx)
	return client.Get[run.Log](ctx, a.api, runRoute(runID))
}

// interactive reports whether a person is at a terminal to answer questions.
func (a *app) interactive() bool {
	return isTerminal(a.In) && isTerminal(a.Err)
}

// warnServerAway tells the user that the connection to the server is lost, and that the command waits for it.
func (a *app) warnServerAway() {
	a.warnf("The server is away. The run goes on, and so will this once it is back…")
}

// resultf prints a line of the command's result to stdout.
func (a *app) resultf(format string, args ...any) { a.stdout.line(plain, format, args...) }

// notef prints a line to stderr.
func (a *app) notef(format string, args ...any) { a.stderr.line(plain, format, args...) }

// hintf prints a dimmed line to stderr.
func (a *app) hintf(format string, args ...any) { a.stderr.line(dim, format, args...) }

// warnf prints a yellow line to stderr.
func (a *app) warnf(format string, args ...any) { a.stderr.line(yellow, format, args...) }
