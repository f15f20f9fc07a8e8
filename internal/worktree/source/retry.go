package source

import (
	"context"
	"log/slog"
	"regexp"
	"time"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/retry"
)

// transient matches what git, curl and ssh say of a network or a server that may work a moment later.
var transient = regexp.MustCompile(`(?i)could not resolve|name resolution|failed to connect|couldn't connect|unable to connect|unable to look up|` +
	`connection (refused|reset|closed)|timed out|unreachable|empty reply|early EOF|unexpected disconnect|transfer closed|` +
	`(recv|send) failure|(error:|HTTP) (408|429|5\d\d)|not closed cleanly|non-properly terminated`)

// Retry runs a git command that talks to the repo at location, and runs it again after a failure that may pass.
// It waits 0.25, 1, 4 and 10 seconds between its five tries.
func Retry(ctx context.Context, location string, command func() error) error {
	return retry.Policy{
		Delay:      250 * time.Millisecond,
		Multiplier: 4,
		MaxDelay:   10 * time.Second,
		MaxTries:   5,
		Retryable: func(err error) bool {
			refusal := git.Refusal(err)
			return refusal != nil && transient.MatchString(refusal.Stderr)
		},
		OnRetry: func(_ error, _ int, wait time.Duration) {
			slog.Warn("a repo cannot be reached; trying again", "repo", location, "wait", wait)
		},
	}.Do(ctx, command)
}
