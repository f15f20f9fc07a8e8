// Package git runs the git program so that neither the inherited environment nor anyone's hooks
// can change what a command does.
package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/platform/proc"
)

// Launcher prepares the process for a command line, with env as its environment. It may put the process in a sandbox.
type Launcher func(ctx context.Context, env []string, argv ...string) (*exec.Cmd, error)

// Git runs git commands in one folder. Its methods never change it, so it can be copied and shared.
type Git struct {
	dir    string
	env    []string
	launch Launcher
}

var (
	// commonEnv keeps git from translating its messages, prompting, taking optional locks, fetching or
	// replacing objects unasked, and using remote helpers.
	commonEnv = []string{
		"LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1",
		"GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "SSH_ASKPASS_REQUIRE=never",
		"GIT_ALLOW_PROTOCOL=file:git:http:https:ssh",
	}
	// noConfigEnv hides the user's and the system's configuration.
	noConfigEnv = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"}
	// accessEnv are the prefixes of the GIT_ variables that say how to reach a server.
	accessEnv = []string{
		"GIT_SSH", "GIT_ASKPASS=", "GIT_SSL_", "GIT_HTTP_", "GIT_PROXY_", "GIT_EXEC_PATH=",
		"GIT_CONFIG_GLOBAL=", "GIT_CONFIG_SYSTEM=", "GIT_CONFIG_NOSYSTEM=",
		"GIT_CONFIG_COUNT=", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_",
	}
)

// Isolated runs git with no configuration but the repo's own. It is for repos that only Dispatch writes to.
func Isolated(dir string) Git {
	env := slices.Concat([]string{"PATH=" + os.Getenv("PATH")}, noConfigEnv, commonEnv)
	return Git{dir: dir, env: env, launch: onHost}
}

// Bare is Isolated for a bare repo.
func Bare(dir string) Git { return Isolated(dir).With("GIT_DIR=.") }

// User runs git with the user's configuration, which holds their credentials and ignore rules.
// Of the GIT_ variables in the environment, it keeps only those that say how to reach a server.
func User(dir string) Git {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		forAccess := slices.ContainsFunc(accessEnv, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
		return strings.HasPrefix(entry, "GIT_") && !forAccess
	})
	return Git{dir: dir, env: append(env, commonEnv...), launch: onHost}
}

// Through starts git with launch, which puts it in a sandbox. It is for folders that an agent could write to,
// since a repo's own configuration can make git run any program.
func Through(launch Launcher, dir string) Git {
	return Git{dir: dir, env: slices.Concat(noConfigEnv, commonEnv), launch: launch}
}

// onHost is the Launcher that starts git outside any sandbox.
func onHost(ctx context.Context, env []string, argv ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = env
	cmd.WaitDelay = 10 * time.Second
	// In a session of its own git has no terminal, so ssh cannot prompt. Cancelling it also ends the programs that it started.
	proc.CancelAsGroup(cmd, syscall.SIGTERM)
	return cmd, nil
}

// With returns a copy of g with more environment variables, each as NAME=value.
func (g Git) With(env ...string) Git {
	g.env = slices.Concat(g.env, env)
	return g
}

// Configured returns a copy of g with git settings, each as KEY=VALUE. They replace those of an earlier call.
func (g Git) Configured(settings ...string) Git {
	env := []string{fmt.Sprint("GIT_CONFIG_COUNT=", len(settings))}
	for i, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, value))
	}
	return g.With(env...)
}

// As returns a copy of g that puts this name and email address in its commits and reflogs. An empty name means "Dispatch".
func (g Git) As(name, email string) Git { return g.With(Identity(cmp.Or(name, "Dispatch"), email)...) }

// Identity returns the variables that make someone git's author and committer.
func Identity(name, email string) []string {
	return []string{"GIT_AUTHOR_NAME=" + name, "GIT_AUTHOR_EMAIL=" + email, "GIT_COMMITTER_NAME=" + name, "GIT_COMMITTER_EMAIL=" + email}
}

// Error means that git ran and exited with a status other than zero.
type Error struct {
	Args   []string
	Code   int
	Stderr string
}

func (e *Error) Error() string {
	return fmt.Sprintf("git %s: exit status %d: %s", strings.Join(e.Args, " "), e.Code, e.Stderr)
}

// Refusal returns the Error in err, or nil if err is anything else, such as a cancelled context.
func Refusal(err error) *Error {
	refusal, _ := errors.AsType[*Error](err)
	return refusal
}

// Stream runs a command with the given standard input and output, either of which may be nil.
func (g Git) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	argv := []string{"git", "-C", g.dir, "-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false"}
	cmd, err := g.launch(ctx, g.env, append(argv, args...)...)
	if err != nil {
		return err
	}
	stderr := proc.Tail{Limit: 4096}
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = &stderr
	err = cmd.Run()
	// ErrWaitDelay means that git succeeded but left a process behind that holds its output open, as ssh's control master does.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return &Error{Args: args, Code: exit.ExitCode(), Stderr: strings.TrimSpace(stderr.String())}
	}
	return fmt.Errorf("git %s: %w", strings.Join(args, " "), err)
}

// Run runs a command and drops its output.
func (g Git) Run(ctx context.Context, args ...string) error {
	return g.Stream(ctx, nil, nil, args...)
}

// Output returns what a command prints, without the last newline.
func (g Git) Output(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.Stream(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Records splits the output of a command that ends each record with a NUL byte, as the -z flag makes it do.
func (g Git) Records(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.Output(ctx, args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// Ask runs a command that answers a question by its exit status: 0 for yes and 1 for no. Any other status is an error.
func (g Git) Ask(ctx context.Context, args ...string) (out string, yes bool, err error) {
	out, err = g.Output(ctx, args...)
	if refusal := Refusal(err); refusal != nil && refusal.Code == 1 {
		return "", false, nil
	}
	return out, err == nil, err
}

// Commit returns the commit that rev names, or "" if there is none.
func (g Git) Commit(ctx context.Context, rev string) (string, error) {
	id, _, err := g.Ask(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", rev+"^{commit}")
	return id, err
}

// Branch returns the branch that HEAD is on, even if it has no commit yet, or "" if HEAD is detached.
func (g Git) Branch(ctx context.Context) (string, error) {
	ref, _, err := g.Ask(ctx, "symbolic-ref", "--quiet", "HEAD")
	return strings.TrimPrefix(ref, "refs/heads/"), err
}
