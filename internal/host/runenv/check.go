package runenv

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
)

// CheckError means that a check ran, and did not pass.
type CheckError struct{ Reason string }

func (e *CheckError) Error() string { return e.Reason }

// Check runs a shell command in the sandbox, and returns the end of its output with the secrets masked.
// If it fails or takes too long, the error is a *CheckError.
func (side *Side) Check(ctx context.Context, command string, timeout time.Duration, outputBytes int) (string, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd, err := side.Command(limited, "bash", "-c", command)
	if err != nil {
		return "", err
	}
	tail := proc.Tail{Limit: outputBytes}
	cmd.Stdout = &tail
	cmd.Stderr = &tail
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	output := run.Readable(mask.New(side.Policy.Surroundings.Secrets).Text(tail.String()))
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		// ErrWaitDelay means that the command passed, and left a process behind that still holds its output open.
		return output, nil
	case ctx.Err() != nil:
		return output, ctx.Err()
	case limited.Err() != nil:
		return output, &CheckError{Reason: "it took more than " + run.Duration(timeout).String()}
	case exited:
		return output, &CheckError{Reason: err.Error()}
	}
	return output, err
}

// CheckLabel is Check as people read it: the bare command for one repo, and each command after its repo's name for several.
func (r Resolved) CheckLabel() string {
	var labels []string
	for _, repo := range r.Repos {
		check := repo.Setup.File.Check
		switch {
		case len(r.Repos) == 1:
			return check
		case check != "":
			labels = append(labels, repo.Name+": "+check)
		}
	}
	return strings.Join(labels, "; ")
}

// Check returns one shell command that runs the checks of all the repos' own files, or "" if none has one.
func (r Resolved) Check() string {
	var commands []string
	for _, repo := range r.Repos {
		if check := repo.Setup.File.Check; check != "" {
			commands = append(commands, "("+policy.Quote("cd", repo.Root)+" && "+policy.Quote("bash", "-c", check)+")")
		}
	}
	return strings.Join(commands, " && ")
}
