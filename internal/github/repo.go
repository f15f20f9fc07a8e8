package github

import (
	"net/url"
	"regexp"
	"strconv"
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
	pullPath = regexp.MustCompile(`^(/[^/]+/[^/]+)/pull/([1-9][0-9]{0,8})(?:/.*)?$`)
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
	return parseRepo(strings.TrimPrefix(u.Path, "/"))
}

// CloneURL is the address at which a token reaches a repo.
func (b *Broker) CloneURL(repo Repo) string { return b.web.String() + "/" + repo.String() + ".git" }

// PullRequestURL reads the web address of a pull request, or of one of its tabs.
func (b *Broker) PullRequestURL(address string) (repo Repo, number int, ok bool) {
	u, err := url.Parse(address)
	if err != nil || !b.serves(u) {
		return Repo{}, 0, false
	}
	parts := pullPath.FindStringSubmatch(u.Path)
	if parts == nil {
		return Repo{}, 0, false
	}
	repo, ok = parseRepo(parts[1])
	number, err = strconv.Atoi(parts[2])
	return repo, number, ok && err == nil
}

func parseRepo(path string) (Repo, bool) {
	parts := repoPath.FindStringSubmatch(path)
	if parts == nil || parts[2] == "." || parts[2] == ".." {
		return Repo{}, false
	}
	return Repo{Owner: parts[1], Name: parts[2]}, true
}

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
