package github

import (
	"net/url"
	"regexp"
	"strings"
)

// Repo names a repository. GitHub ignores letter case in both parts.
type Repo struct{ Owner, Name string }

func (r Repo) String() string { return r.Owner + "/" + r.Name }

func (r Repo) apiPath() string {
	return "/repos/" + url.PathEscape(r.Owner) + "/" + url.PathEscape(r.Name)
}

var (
	repoPath = regexp.MustCompile(`^/?(\w[\w-]*)/([\w.-]+?)(?:\.git)?/*$`)
	scpForm  = regexp.MustCompile(`^((?:[\w.+-]+@)?[\w.-]+):([^:]+)$`)
)

// Repo reads a remote URL in https, ssh or scp form. It is false for any other host.
func (b *Broker) Repo(remoteURL string) (Repo, bool) {
	if !strings.Contains(remoteURL, "://") {
		remoteURL = scpForm.ReplaceAllString(remoteURL, "ssh://$1/$2")
	}
	u, err := url.Parse(remoteURL)
	if err != nil || !b.serves(u) {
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

func (b *Broker) serves(u *url.URL) bool {
	switch u.Scheme {
	case "https", "http":
		return webHost(u) == b.web.Host
	case "ssh", "git+ssh", "git":
		host := strings.ToLower(u.Hostname())
		return host == b.web.Hostname() || host == "ssh.github.com" && b.web.Host == "github.com"
	}
	return false
}

// webHost gives one spelling to each web server.
func webHost(u *url.URL) string {
	defaultPort := map[string]string{"https": ":443", "http": ":80"}[u.Scheme]
	host := strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
	if host == "www.github.com" {
		return "github.com"
	}
	return host
}
