package landing

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// A landing runs the user's hooks and signing program, which may ask for a passphrase. So it has a process of its own, with no
// terminal or display to ask on, and without the server's secrets. That process also finishes, or undoes its work, if the server stops.

// Argument is the only argument with which the server starts itself for a landing. The program must then call Main.
const Argument = "land-work"

const (
	// outputBytes is how much of the end of the hooks' output is kept.
	outputBytes = 8 << 10
	// undoTime is how long an interrupted landing has to put the checkout back.
	undoTime = time.Minute
)

// timeLimit ends a landing that waits, as one does when gpg-agent asks for a passphrase on a desktop that nobody looks at.
var timeLimit = 2 * time.Minute

// job is the landing of one repo.
type job struct {
	Target  Target
	Request userrepo.LandRequest
}

// landDetached has a new process carry the jobs out. scratch is a private folder.
func landDetached(ctx context.Context, jobs []job, scratch string) (Result, error) {
	self, err := os.Executable()
	if err != nil {
		return Result{}, fmt.Errorf("find this program: %w", err)
	}
	input, err := json.Marshal(jobs)
	if err != nil {
		return Result{}, fmt.Errorf("encode the landing: %w", err)
	}
	// The output goes to a file. A pipe would stay open for as long as any process that a hook has left behind.
	output, err := os.Create(filepath.Join(scratch, "output")) //nolint:gosec // the folder is private
	if err != nil {
		return Result{}, fmt.Errorf("create a file for the hooks' output: %w", err)
	}
	defer output.Close()

	limited, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	var report bytes.Buffer
	cmd := exec.CommandContext(limited, self, Argument)
	cmd.Env = unattended(os.Environ())
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stdout = &report
	cmd.Stderr = output
	cmd.WaitDelay = undoTime
	proc.CancelAsGroup(cmd, syscall.SIGINT) // as Ctrl-C does to `dispatch land`
	runErr := cmd.Run()

	var result Result
	if err := json.Unmarshal(report.Bytes(), &result); err != nil {
		return Result{}, fmt.Errorf("the landing broke off, so look at `git status` in the checkout: %w", errors.Join(runErr, err))
	}
	if result.Outcome == Failed && limited.Err() != nil {
		result.Problem = fmt.Sprintf("a hook or the signing was interrupted after %v, and may have been waiting for a passphrase: %s", timeLimit, result.Problem)
	}
	if result.Output, err = readEnd(output); err != nil {
		result.Warnings = append(result.Warnings, fmt.Sprintf("The hooks' output could not be read: %v", err))
	}
	return result, nil
}

// unattended returns an environment without the server's settings and keys, and without the ways to ask a person for a passphrase.
func unattended(environ []string) []string {
	prompting := []string{"DISPLAY", "WAYLAND_DISPLAY", "GPG_TTY", "SSH_ASKPASS", "SSH_ASKPASS_REQUIRE", "GIT_TERMINAL_PROMPT"}
	kept := slices.DeleteFunc(environ, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		isSetting := strings.HasPrefix(name, "DISPATCH_") || strings.HasPrefix(name, "TEMPORAL_")
		return isSetting || credential.IsVariable(name) || slices.Contains(prompting, name)
	})
	return append(kept, "SSH_ASKPASS_REQUIRE=never", "GIT_TERMINAL_PROMPT=0")
}

func readEnd(file *os.File) (string, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	end, err := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-outputBytes), outputBytes))
	return strings.TrimSpace(string(end)), err
}

// Main is the landing's own process. It reads the jobs from standard input, and writes the result to standard output.
func Main() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The server interrupts this process at the limit. This later one holds if the server is gone.
	ctx, cancel := context.WithTimeout(ctx, timeLimit+10*time.Second)
	defer cancel()
	var jobs []job
	if err := json.NewDecoder(os.Stdin).Decode(&jobs); err != nil {
		return fmt.Errorf("read what to land: %w", err)
	}
	return json.NewEncoder(os.Stdout).Encode(land(ctx, jobs, os.Stderr))
}

// land plans every repo before it changes any, so that a conflict in one leaves all as they are.
func land(ctx context.Context, jobs []job, output io.Writer) Result {
	plans := make([]*userrepo.Landing, len(jobs))
	for i, job := range jobs {
		var err error
		plans[i], err = userrepo.Checkout{Root: job.Target.Checkout}.PlanLanding(ctx, job.Request)
		if conflict, ok := errors.AsType[*userrepo.ConflictError](err); ok {
			return Result{Outcome: Conflicted, Problem: err.Error(), Conflict: &Conflict{Target: job.Target, Paths: conflict.Paths}}
		}
		if err != nil {
			return Result{Outcome: Failed, Problem: err.Error()}
		}
	}
	var repos []LandedRepo
	for i, plan := range plans {
		repo := LandedRepo{Target: jobs[i].Target, Already: plan.Empty()}
		repo.Branch = plan.Branch
		if !repo.Already {
			var err error
			if repo.Commit, err = plan.Apply(ctx, output); err != nil {
				return Result{Outcome: Failed, Repos: repos, Problem: fmt.Sprintf("in %s, %v", repo.Checkout, err)}
			}
		}
		repos = append(repos, repo)
	}
	return Result{Outcome: Landed, Repos: repos}
}
