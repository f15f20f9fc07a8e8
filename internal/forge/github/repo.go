package github

import (
	"net/url"
	"regexp"
	"strings"
)

// Repo names a repository. GitHub ignores letter case in both parts.
type Repo struct{ Owner, Name string }

// String returns OWNER/NAME.
func (r Repo) String() string { return r.Owner + "/" + r.Name }

var (
	// repoPath matches the path of a clone URL, such as /acme/app.git.
	repoPath = regexp.MustCompile(`^/?(\w[\w-]*)/([\w.-]+?)(?:\.git)?/*$`)
	// scpForm matches git's short form of an ssh URL, such as git@github.com:acme/app.git.
	scpForm = regexp.MustCompile(`^((?:[\w.+-]+@)?[\w.-]+):([^:]+)$`)
)

// Repo returns the repo that a remote URL names, in https, ssh or scp form.
// It reports false if the URL is not that of a repo on this GitHub server.
func (b *Broker) Repo(remoteURL string) (Repo, bool) {
	if !strings.Contains(remoteURL, "://") {
		remoteURL = scpForm.ReplaceAllString(remoteURL, "ssh://$1/$2")
	}
	u, err := url.Parse(remoteURL)
	if err != nil {
		return Repo{}, false
	}
	if !b.serves(u) {
		return Repo{}, false
	}
	parts := repoPath.FindStringSubmatch(strings.TrimPrefix(u.Path, "/"))
	if parts == nil || parts[2] == "." || parts[2] == ".." {
		return Repo{}, false
	}
	return Repo{Owner: parts[1], Name: parts[2]}, true
}

// CloneURL is the address at which a token reaches a repo.
func (b *Broker) CloneURL(repo Repo) string { return b.web.String() + "/" + repo.String() + ".git" }

// serves reports whether a URL points at this GitHub server. The port counts only for the web, since ssh has its own.
func (b *Broker) serves(u *url.URL) bool {
	switch u.Scheme {
	case "https", "http":
		return canonicalHost(u) == b.web.Host
	case "ssh", "git+ssh", "git":
		host := strings.ToLower(u.Hostname())
		return host == b.web.Hostname() || (host == "ssh.github.com" && b.web.Host == "github.com")
	}
	return false
}

// canonicalHost returns a URL's host in lower case and without a default port, so that two spellings of it compare equal.
func canonicalHost(u *url.URL) string {
	defaultPort := map[string]string{"https": ":443", "http": ":80"}[u.Scheme]
	host := strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
	if host == "www.github.com" {
		return "github.com"
	}
	return host
}
