package gitgate

import (
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/lfs"
)

// pushResult is the upstream's answer to a push.
type pushResult struct {
	// done holds the refs that now have the value that was asked for.
	done map[string]bool
	// refused maps each ref that the upstream rejected to the reason.
	refused map[string]string
}

// forward sends a permitted push to the upstream. It pushes the exact object IDs that were approved, with a
// lease on each ref's approved old value, so that nothing else can be overwritten. Even with an error,
// the result holds the refs that the upstream did answer for.
func (p pendingPush) forward(ctx context.Context, lfsFiles []lfs.File) (pushResult, error) {
	args := []string{"-c", "push.pushOption=", "push", "--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"}
	if p.atomic {
		args = append(args, "--atomic")
	}
	var refspecs []string
	for _, update := range p.updates {
		args = append(args, "--force-with-lease="+update.Ref+":"+update.Old)
		if update.Deleted {
			refspecs = append(refspecs, ":"+update.Ref)
		} else {
			// The suffix makes git read this as an object ID, even if a branch has the same name.
			refspecs = append(refspecs, update.New+"^{object}:"+update.Ref)
		}
	}
	var result pushResult
	err := p.withRemote(ctx, true, func(upstream remote) error {
		if err := p.uploadLFS(ctx, upstream, lfsFiles); err != nil {
			return err
		}
		out, err := p.withObjects(upstream.Git).Output(ctx, slices.Concat(args, []string{"--", upstream.url}, refspecs)...)
		result = parsePushResult(upstream.redact(out))
		return upstream.describeError("the push was permitted, but the upstream did not take all of it", err)
	})
	return result, err
}

// parsePushResult reads the output of `git push --porcelain`. Each ref has a line of three
// tab-separated fields: a flag that is "!" for a rejection, FROM:TO, and "summary (reason)".
func parsePushResult(porcelain string) pushResult {
	result := pushResult{done: map[string]bool{}, refused: map[string]string{}}
	for line := range strings.SplitSeq(porcelain, "\n") {
		fields := strings.SplitN(line, "\t", 3)
		if len(fields) != 3 {
			continue
		}
		_, ref, _ := strings.Cut(fields[1], ":")
		_, reason, _ := strings.Cut(strings.TrimSuffix(fields[2], ")"), "(")
		switch {
		case fields[0] != "!":
			result.done[ref] = true
		case reason == "stale info":
			result.refused[ref] = "changed in the upstream meanwhile: fetch, then push again"
		default:
			result.refused[ref] = reason
		}
	}
	return result
}
