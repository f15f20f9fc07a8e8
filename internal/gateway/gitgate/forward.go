package gitgate

import (
	"context"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/lfs"
)

// outcome is the upstream's answer to a push.
type outcome struct {
	// done has the refs that now stand as asked, and refused the reason for others.
	done    map[string]bool
	refused map[string]string
}

// forward pushes exactly the permitted ids, each only over the value that was permitted.
// An error comes with the results of the refs that the upstream did answer for.
func (h held) forward(ctx context.Context, large []lfs.File) (outcome, error) {
	args := []string{"-c", "push.pushOption=", "push", "--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"}
	if h.atomic {
		args = append(args, "--atomic")
	}
	var refspecs []string
	for _, u := range h.updates {
		args = append(args, "--force-with-lease="+u.Ref+":"+u.Old)
		if u.Deleted {
			refspecs = append(refspecs, ":"+u.Ref)
		} else {
			// A bare id would be read as a branch, if one had that name.
			refspecs = append(refspecs, u.New+"^{object}:"+u.Ref)
		}
	}
	var result outcome
	err := h.reach(ctx, true, func(l link) error {
		if err := h.uploadLFS(ctx, l, large); err != nil {
			return err
		}
		out, err := h.view(l.Git).Output(ctx, append(append(args, "--", l.url), refspecs...)...)
		result = readOutcome(l.hide(out))
		return l.explain("the push was permitted, but the upstream did not take all of it", err)
	})
	return result, err
}

// readOutcome reads the lines of `git push --porcelain`: a flag, FROM:TO and a summary.
func readOutcome(porcelain string) outcome {
	result := outcome{done: map[string]bool{}, refused: map[string]string{}}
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
