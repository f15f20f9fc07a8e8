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
	// webUserinfo matches the user and password of an HTTP URL. Both are removed, because the user is often a token.
	webUserinfo = regexp.MustCompile(`(?i)^((?:\w+::)?https?://)[^/]*@`)
	// urlPassword matches the password of any URL. The user of an ssh URL is needed, and stays.
	urlPassword = regexp.MustCompile(`^([\w+]+://[^/:@]*):[^/]*@`)
	// remoteForm is git's own test for an address that is not a local path: a colon before the first slash.
	remoteForm = regexp.MustCompile(`^[^/]+:`)
)

// Upstream returns the real remote behind origin, for a worktree that was made from location. For a URL or
// a bare repo, that is the location itself. For a checkout, it is the checkout's own remote, or "" if there
// is none or the remote leads back to the checkout's own git folder. The result holds no credentials.
func Upstream(ctx context.Context, location string) (string, error) {
	dir, local := localPath(location)
	if !local {
		return withoutCredentials(location), nil
	}
	located, err := git.Locate(ctx, dir)
	if err != nil {
		return "", err
	}
	if !located.Checkout {
		return located.Location, nil
	}
	remote, err := remoteURL(ctx, git.User(located.Location))
	if err != nil {
		return "", fmt.Errorf("find the remote of %s: %w", located.Location, err)
	}
	if remote == "" {
		return "", nil
	}
	dir, local = localPath(remote)
	if !local {
		return withoutCredentials(remote), nil
	}
	return otherRepo(ctx, located.Location, dir)
}

func withoutCredentials(address string) string {
	return urlPassword.ReplaceAllString(webUserinfo.ReplaceAllString(address, "$1"), "$1@")
}

// localPath reports whether a git address is on this machine, and returns its path if so.
func localPath(location string) (string, bool) {
	if u, err := url.Parse(location); err == nil && u.Scheme == "file" {
		return u.Path, true
	}
	return location, !remoteForm.MatchString(location)
}

// remoteURL returns the address of a checkout's main remote, or "" if it has none.
func remoteURL(ctx context.Context, checkout git.Git) (string, error) {
	name, err := mainRemote(ctx, checkout)
	if err != nil {
		return "", err
	}
	if name == "" {
		return "", nil
	}
	address, err := checkout.Output(ctx, "ls-remote", "--get-url", "--", name)
	if err != nil {
		return "", err
	}
	// Git answers with the name itself for a remote that has no URL.
	if address == name {
		return "", nil
	}
	return address, nil
}

// mainRemote returns the name of the only remote, or else origin, or else the remote of the current branch, or else "".
func mainRemote(ctx context.Context, checkout git.Git) (string, error) {
	out, err := checkout.Output(ctx, "remote")
	if err != nil {
		return "", err
	}
	remotes := strings.Fields(out)
	switch {
	case len(remotes) == 0:
		return "", nil
	case len(remotes) == 1:
		return remotes[0], nil
	case slices.Contains(remotes, "origin"):
		return "origin", nil
	}
	branch, err := checkout.Branch(ctx)
	if err != nil {
		return "", err
	}
	name, _, err := checkout.Ask(ctx, "config", "branch."+branch+".remote")
	if err != nil {
		return "", err
	}
	if !slices.Contains(remotes, name) {
		return "", nil
	}
	return name, nil
}

// otherRepo resolves the path of a checkout's local remote as git would. It returns "" if the two share a git folder.
func otherRepo(ctx context.Context, checkout, remote string) (string, error) {
	if rest, ok := strings.CutPrefix(remote, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("expand the remote %s: %w", remote, err)
		}
		remote = filepath.Join(home, rest)
	} else if !filepath.IsAbs(remote) {
		remote = filepath.Join(checkout, remote)
	}
	own, err := commonDir(ctx, git.User(checkout))
	if err != nil {
		return "", fmt.Errorf("find the git folder of %s: %w", checkout, err)
	}
	// Git tries these suffixes, in this order, when it opens a local remote.
	for _, suffix := range []string{"/.git", "", ".git/.git", ".git"} {
		common, err := commonDir(ctx, git.User("/").With("GIT_DIR="+remote+suffix))
		switch {
		case git.Refusal(err) != nil:
			continue
		case err != nil:
			return "", fmt.Errorf("find the git folder of %s: %w", remote, err)
		case os.SameFile(common, own):
			return "", nil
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

// checkBare refuses a push whose upstream is a checkout on this host, because any checkout may be the source of some run.
func checkBare(ctx context.Context, repo Repo) error {
	dir, local := localPath(repo.Upstream)
	if !local {
		return nil
	}
	located, err := git.Locate(ctx, dir)
	if err != nil {
		return err
	}
	if located.Checkout {
		return fmt.Errorf("the upstream of %s is a checkout, which a run never changes: just commit, and the work is saved when the run ends", repo.Name)
	}
	return nil
}
