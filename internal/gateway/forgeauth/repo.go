package forgeauth

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/giturl"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
)

// Repo is a repo on a forge that the server knows.
type Repo struct {
	// Forge is the provider of the forge's credentials.
	Forge   run.Provider
	BaseURL string
	Path    string

	// broker is set on GitHub. token is the stored one, which may be empty. It is a pointer so that printing a Repo does not show it.
	broker *github.Broker
	token  *string
	// credentialID changes with the credentials for the forge.
	credentialID string
}

// CloneURL is the address at which a token reaches the repo.
func (r Repo) CloneURL() string { return r.BaseURL + "/" + r.Path + ".git" }

// Sibling returns another repo on the same forge, such as a fork.
func (r Repo) Sibling(path string) Repo {
	r.Path = path
	return r
}

// PullRef returns the name of the ref at the head of one of the repo's pull requests.
func (r Repo) PullRef(number int) string {
	if r.Forge == credential.GitLab {
		return run.MergeRequestRef(number)
	}
	return run.PullRef(number)
}

func (r Repo) hasApp() bool { return r.broker != nil && r.broker.HasApp() }

// Locate finds the forge of an upstream, in https, ssh or scp form. It reads the credentials anew each time,
// so that a change takes effect at once on every host.
func (s *Service) Locate(ctx context.Context, upstream string) (repo Repo, hosted bool, err error) {
	stored, err := s.Keys.Stored(ctx, s.DB.Reader)
	if err != nil {
		return Repo{}, false, err
	}
	githubID := ""
	for _, c := range stored {
		if c.Provider == credential.GitHub {
			githubID += c.ID()
		} else if c.IsForge() {
			if path, found := pathOn(c, upstream); found {
				return Repo{Forge: c.Provider, BaseURL: baseURLOf(c), Path: path, token: &c.Key, credentialID: c.ID()}, true, nil
			}
		}
	}
	broker, err := NewBroker(stored)
	if err != nil {
		return Repo{}, false, err
	}
	found, hosted := broker.Repo(upstream)
	return Repo{Forge: credential.GitHub, BaseURL: broker.BaseURL(), Path: found.String(), broker: broker, token: new(broker.PAT().Value), credentialID: githubID}, hosted, nil
}

// CheckCredential tests the form of a forge's credential. It makes no request.
func CheckCredential(c credential.Credential) error {
	if c.Provider == credential.GitHub {
		_, err := NewBroker(credential.Set{c})
		return err
	}
	if c.Provider == credential.Gitea && c.BaseURL == "" {
		return run.Invalidf("a token of Gitea needs its server: give the web address with --base-url")
	}
	base, err := url.Parse(baseURLOf(c))
	if err != nil || base.User != nil || base.RawQuery != "" || base.Fragment != "" {
		return run.Invalidf("a forge's URL must be a web address with no credentials, such as https://git.example.com")
	}
	return nil
}

// apiSuffix matches the end of an API's address, which people often give in place of the web address.
var apiSuffix = regexp.MustCompile(`(/api/v\d)?/*$`)

// baseURLOf returns the web address for a credential of Gitea or GitLab.
func baseURLOf(c credential.Credential) string {
	return apiSuffix.ReplaceAllString(cmp.Or(c.BaseURL, "https://gitlab.com"), "")
}

// repoPath matches a repo's path on its forge.
var repoPath = regexp.MustCompile(`^\w[\w.-]*(/\.?\w[\w.-]*)+$`)

// pathOn returns the path of the repo that an upstream names, if that is on the server of a credential of Gitea or GitLab.
func pathOn(c credential.Credential, upstream string) (string, bool) {
	base, err := url.Parse(baseURLOf(c))
	if err != nil {
		return "", false
	}
	remote, err := giturl.Parse(upstream)
	if err != nil || !strings.EqualFold(remote.Hostname(), base.Hostname()) {
		return "", false
	}
	path := remote.Path
	// ssh has a port of its own, and no prefix of a server that is not at the root of its host.
	if remote.Scheme == "http" || remote.Scheme == "https" {
		var below bool
		path, below = strings.CutPrefix(path, base.Path+"/")
		if !below || webPort(remote) != webPort(base) {
			return "", false
		}
	}
	path = strings.TrimSuffix(strings.Trim(path, "/"), ".git")
	nested := strings.Count(path, "/") > 1
	return path, repoPath.MatchString(path) && (!nested || c.Provider == credential.GitLab)
}

// webPort returns the port of a web address, or "" if that is the usual one.
func webPort(address *url.URL) string {
	if port := address.Port(); port != "80" && port != "443" {
		return port
	}
	return ""
}
