package source

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// permanent matches what git says of a remote when trying again cannot help.
var permanent = regexp.MustCompile(`(?i)not found|not appear to be a git repo|not exported|authentication failed|` +
	`could not read (username|password)|permission denied|host key verification failed|error: 40[134]|` +
	`not our ref|unadvertised object`)

// Explain turns a failure to reach a repo into a *run.InvalidError if trying again cannot help.
// The result never holds the token.
func (a Access) Explain(location string, err error) error {
	a.Mask(err)
	if refusal := git.Refusal(err); refusal != nil && permanent.MatchString(refusal.Stderr) {
		return run.Invalidf("cannot fetch from %s: check the URL and ref, and that `git ls-remote` reaches it without a prompt as the server's user (%s)",
			location, refusal.Stderr)
	}
	return err
}

// resolveRemote asks a repo's server which commit the source's ref names.
func resolveRemote(ctx context.Context, src run.Source, access Access) (Start, error) {
	ref := cmp.Or(src.Ref, "HEAD")
	ids, headRef, err := listRemote(ctx, src.Location, access, ref, ref+"^{}", "HEAD")
	if err != nil {
		return Start{}, err
	}
	start := Start{Location: src.Location}
	tip := Tip{Branch: branchOf(headRef), Commit: ids["HEAD"]}
	if tip.Branch != "" && tip.Commit != "" {
		start.Default = tip
	}
	if id := strings.ToLower(ref); git.IsID(id) {
		start.Commit = id
		start.Format = git.Format(id)
		return start, nil
	}
	for _, name := range []string{ref, "refs/heads/" + ref, "refs/tags/" + ref, "refs/" + ref} {
		if id := cmp.Or(ids[name+"^{}"], ids[name]); id != "" {
			if name == "HEAD" {
				name = headRef
			}
			start.Commit = id
			start.Branch = branchOf(name)
			if src.IsPull() && pull.IsBranchName(src.Pin.Branch) {
				start.Branch = src.Pin.Branch
			}
			start.Format = git.Format(id)
			return start, nil
		}
	}
	if ref != "HEAD" {
		return Start{}, unknownRef(src)
	}
	// HEAD names no commit. That is fine only if the repo is empty.
	if ids, _, err = listRemote(ctx, src.Location, access, "refs/heads/*"); err != nil {
		return Start{}, err
	}
	if len(ids) > 0 {
		return Start{}, run.Invalidf("the default branch of %s does not exist: name a branch as the ref", src.Location)
	}
	return Start{Location: src.Location, Branch: "main", Format: "sha1"}, nil
}

// listRemote returns the ids of the matching refs by name, and the ref that HEAD points at.
func listRemote(ctx context.Context, location string, access Access, patterns ...string) (ids map[string]string, head string, err error) {
	var out string
	err = Retry(ctx, location, func() (err error) {
		out, err = access.Git("/").Output(ctx, slices.Concat([]string{"ls-remote", "--symref", "--", access.URL(location)}, patterns)...)
		return err
	})
	ids = map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		value, name, _ := strings.Cut(line, "\t")
		if target, ok := strings.CutPrefix(value, "ref: "); ok && name == "HEAD" {
			head = target
		} else if git.IsID(value) {
			ids[name] = value
		}
	}
	return ids, head, access.Explain(location, err)
}

func branchOf(ref string) string {
	if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		return name
	}
	return ""
}
