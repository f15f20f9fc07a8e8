package gitgate

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

var (
	// A web URL's user name is often a token. That of an ssh URL is needed.
	webUserinfo = regexp.MustCompile(`(?i)^((?:\w+::)?https?://)[^/]*@`)
	password    = regexp.MustCompile(`^([\w+]+://[^/:@]*):[^/]*@`)
	// remoteForm is git's own rule: a colon before the first slash.
	remoteForm = regexp.MustCompile(`^[^/]+:`)
)

// Upstream returns what origin stands for in a worktree made from location: a URL or bare repo
// itself, or a checkout's own remote. That is "" if it has none, or if the remote leads back to the
// checkout's own git folder. The result holds no credentials.
func Upstream(ctx context.Context, location string) (string, error) {
	dir, local := localPath(location)
	if !local {
		return withoutCredentials(location), nil
	}
	start, err := git.Locate(ctx, dir)
	if err != nil || !start.Checkout {
		return start.Location, err
	}
	remote, err := remoteURL(ctx, git.User(start.Location))
	if err != nil || remote == "" {
		return "", err
	}
	if dir, local = localPath(remote); !local {
		return withoutCredentials(remote), nil
	}
	return otherRepo(ctx, start.Location, dir)
}

func withoutCredentials(address string) string {
	return password.ReplaceAllString(webUserinfo.ReplaceAllString(address, "$1"), "$1@")
}

func localPath(location string) (string, bool) {
	if u, err := url.Parse(location); err == nil && u.Scheme == "file" {
		return u.Path, true
	}
	return location, !remoteForm.MatchString(location)
}

// remoteURL picks origin, or else the only remote, or else that of the current branch.
func remoteURL(ctx context.Context, checkout git.Git) (string, error) {
	out, err := checkout.Output(ctx, "remote")
	if err != nil || out == "" {
		return "", err
	}
	remotes, name := strings.Fields(out), "origin"
	if len(remotes) == 1 {
		name = remotes[0]
	} else if !slices.Contains(remotes, name) {
		branch, err := checkout.Branch(ctx)
		if err != nil {
			return "", err
		}
		if name, _, err = checkout.Ask(ctx, "config", "branch."+branch+".remote"); err != nil || !slices.Contains(remotes, name) {
			return "", err
		}
	}
	// Git answers with the name itself for a remote that has no URL.
	address, err := checkout.Output(ctx, "ls-remote", "--get-url", "--", name)
	if address == name {
		return "", err
	}
	return address, err
}

// otherRepo resolves a checkout's local remote as git would, or returns "" if the two share a git folder.
func otherRepo(ctx context.Context, checkout, remote string) (string, error) {
	if rest, ok := strings.CutPrefix(remote, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		remote = filepath.Join(home, rest)
	} else if !filepath.IsAbs(remote) {
		remote = filepath.Join(checkout, remote)
	}
	own, err := commonDir(ctx, git.User(checkout))
	if err != nil {
		return "", err
	}
	for _, suffix := range []string{"/.git", "", ".git/.git", ".git"} {
		common, err := commonDir(ctx, git.User("/").With("GIT_DIR="+remote+suffix))
		switch {
		case git.Refusal(err) != nil:
			continue
		case err != nil || os.SameFile(common, own):
			return "", err
		}
		return filepath.Clean(strings.TrimSuffix(remote+suffix, "/.git")), nil
	}
	return remote, nil // A fetch will say that it is missing.
}

func commonDir(ctx context.Context, repo git.Git) (os.FileInfo, error) {
	dir, err := repo.Output(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return nil, err
	}
	return os.Stat(dir)
}

// checkBare keeps pushes out of every checkout on this host, since any may be some run's source.
func checkBare(ctx context.Context, repo Repo) error {
	dir, local := localPath(repo.Upstream)
	if !local {
		return nil
	}
	start, err := git.Locate(ctx, dir)
	if err == nil && start.Checkout {
		return fmt.Errorf("the upstream of %s is a checkout, which a run never changes: just commit, and the work is saved when the run ends", repo.Name)
	}
	return err
}
