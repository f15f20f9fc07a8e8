package source

import (
	"context"
	"log/slog"
	"regexp"
	"time"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// transient matches what git, curl and ssh say of a network or a server that may work a moment later.
var transient = regexp.MustCompile(`(?i)could not resolve|name resolution|failed to connect|couldn't connect|unable to connect|unable to look up|` +
	`connection (refused|reset|closed)|timed out|unreachable|empty reply|early EOF|unexpected disconnect|transfer closed|` +
	`(recv|send) failure|(error:|HTTP) (408|429|5\d\d)|not closed cleanly|non-properly terminated`)

// retryWaits are the pauses between the tries of one request to a git server.
var retryWaits = []time.Duration{250 * time.Millisecond, time.Second, 4 * time.Second, 10 * time.Second}

// Retry runs a git command that talks to the repo at location, and runs it again after a failure that may pass.
func Retry(ctx context.Context, location string, command func() error) error {
	for _, wait := range retryWaits {
		err := command()
		refusal := git.Refusal(err)
		if refusal == nil || !transient.MatchString(refusal.Stderr) {
			return err
		}
		slog.Warn("a repo cannot be reached; trying again", "repo", location, "wait", wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return command()
}
