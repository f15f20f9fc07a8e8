package gitgate

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// Access is the means to reach an upstream once. The zero value reads a public one.
type Access struct {
	// URL replaces the upstream if set.
	URL string
	// Token is sent as the password, over HTTP or HTTPS, to that URL's host alone.
	Token string
	// Ambient allows local paths and the server user's git configuration, credential helpers and
	// ssh keys. It counts only without a Token.
	Ambient bool
	// Release, if set, is called once the access has been used.
	Release func()
}

const tokenUser = "x-access-token"

// networkEnv says how this host reaches the web, and signs nobody in.
var networkEnv = []string{
	"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_PROXY_SSL_CAINFO", "GIT_EXEC_PATH",
}

// link is an open Access.
type link struct {
	git.Git
	url, token string
	// guest is true if the server user's own configuration and keys may not be used.
	guest bool
}

// reach gets an Access for the length of use, whose git runs in the gate's folder.
func (s *stage) reach(ctx context.Context, write bool, use func(link) error) error {
	access, err := s.config.Access(ctx, s.Repo, write)
	if err != nil {
		return err
	}
	if access.Release != nil {
		defer access.Release()
	}
	l := link{Git: git.User(s.config.Dir), url: cmp.Or(access.URL, s.Upstream), token: access.Token}
	if !access.Ambient || access.Token != "" {
		u, err := url.Parse(l.url)
		if err != nil || !slices.Contains([]string{"https", "http", "git"}, u.Scheme) {
			return fmt.Errorf("the upstream of %s is reached with the server's own ssh keys or files, which only the owner's runs may use: "+
				"ask the owner to set up the GitHub App", s.Name)
		}
		l.guest = true
		l.Git = git.Isolated(s.config.Dir).With(guestEnv(s.config.Dir, u, access.Token)...)
	}
	if err = use(l); err != nil && !access.Ambient && access.Token == "" {
		return fmt.Errorf("%w\nThis run has no credential for it, since only the owner's runs may use the server's own: the owner can install a GitHub App on the repo", err)
	}
	return err
}

// IsPublic reports whether a repo can be read with no credential at all.
func IsPublic(ctx context.Context, location string) bool {
	u, err := url.Parse(location)
	return err == nil && git.Isolated("/").With(guestEnv(os.DevNull, u, "")...).Run(ctx, "ls-remote", "--", location, "HEAD") == nil
}

// guestEnv offers a server the token and nothing else. Without a HOME, curl would find the user's .netrc.
func guestEnv(home string, server *url.URL, token string) []string {
	env := []string{"HOME=" + home, "GIT_ALLOW_PROTOCOL=https:http:git"}
	for _, name := range networkEnv {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	if token == "" {
		return env
	}
	// Unlike a header, a helper's answer does not follow a redirect to another host.
	helper := setting{
		"credential." + server.Scheme + "://" + server.Host + ".helper",
		`!answer() { printf 'username=` + tokenUser + `\npassword=%s\n' "$DISPATCH_GIT_TOKEN"; }; answer`,
	}
	return slices.Concat(env, configEnv(helper), []string{"DISPATCH_GIT_TOKEN=" + token})
}

// hide masks the token in text that the upstream may have written.
func (l link) hide(text string) string {
	if l.token == "" {
		return text
	}
	return strings.NewReplacer(l.token, "***", base64.StdEncoding.EncodeToString([]byte(tokenUser+":"+l.token)), "***").Replace(text)
}

// explain words a failure of git for the agent.
func (l link) explain(what string, err error) error {
	if refusal := git.Refusal(err); refusal != nil {
		return fmt.Errorf("%s:\n%s", what, l.hide(refusal.Stderr))
	}
	return err
}
