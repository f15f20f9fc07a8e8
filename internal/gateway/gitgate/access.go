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

// Access holds the credentials for one use of an upstream. The zero value can read a public one.
type Access struct {
	// URL, if set, is used in place of the repo's upstream.
	URL string
	// Token is sent as the password over HTTP or HTTPS, and only to the upstream's own host.
	Token string
	// Ambient allows local paths, and the git configuration, credential helpers and ssh keys
	// of the user that the server runs as. It is ignored if there is a Token.
	Ambient bool
	// Release, if set, is called once the access has been used.
	Release func()
}

// tokenUser is the user name that goes with a token in HTTP basic authentication.
const tokenUser = "x-access-token"

// networkEnv lists the variables that git needs to reach the network from this host. None of them grants access to a repo.
var networkEnv = []string{
	"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_PROXY_SSL_CAINFO", "GIT_EXEC_PATH",
}

// remote is a git command that is set up to reach an upstream with one Access.
type remote struct {
	git.Git
	url, token string
	// guest is set if the configuration and keys of the server's user may not be used.
	guest bool
}

// withRemote obtains an Access for reading or writing, calls use with it, and releases it.
// The remote's git runs in the gate's folder.
func (m *mirror) withRemote(ctx context.Context, write bool, use func(remote) error) error {
	access, err := m.config.Access(ctx, m.Repo, write)
	if err != nil {
		return err
	}
	if access.Release != nil {
		defer access.Release()
	}
	upstream := remote{
		Git:   git.User(m.config.Dir),
		url:   cmp.Or(access.URL, m.Upstream),
		token: access.Token,
		guest: !access.Ambient || access.Token != "",
	}
	if upstream.guest {
		server, ok := parseGuestURL(upstream.url)
		if !ok {
			return fmt.Errorf("the upstream of %s is reached with the server's own ssh keys or files, which only the owner's runs may use: "+
				"ask the owner to set up the GitHub App", m.Name)
		}
		upstream.Git = git.Isolated(m.config.Dir).With(guestEnv(m.config.Dir, server, access.Token)...)
	}

	err = use(upstream)
	anonymous := !access.Ambient && access.Token == ""
	if err != nil && anonymous {
		return fmt.Errorf("%w\nThis run has no credential for it, since only the owner's runs may use the server's own: the owner can install a GitHub App on the repo", err)
	}
	return err
}

// parseGuestURL accepts only the protocols that need neither the server's files nor its ssh keys.
func parseGuestURL(address string) (*url.URL, bool) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, false
	}
	return parsed, slices.Contains([]string{"https", "http", "git"}, parsed.Scheme)
}

// IsPublic reports whether a repo can be read without any credential.
func IsPublic(ctx context.Context, location string) bool {
	server, err := url.Parse(location)
	if err != nil {
		return false
	}
	anonymous := git.Isolated("/").With(guestEnv(os.DevNull, server, "")...)
	return anonymous.Run(ctx, "ls-remote", "--", location, "HEAD") == nil
}

// guestEnv returns an environment in which git offers a server the token, and no other credential.
// It sets HOME because curl would otherwise look up the user's real home, and read the .netrc there.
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
	// The token goes through a credential helper for this one host. An extra header would follow a redirect to another host.
	helper := setting{
		"credential." + server.Scheme + "://" + server.Host + ".helper",
		`!answer() { printf 'username=` + tokenUser + `\npassword=%s\n' "$DISPATCH_GIT_TOKEN"; }; answer`,
	}
	return slices.Concat(env, configEnv(helper), []string{"DISPATCH_GIT_TOKEN=" + token})
}

// redact masks the token, plain or encoded for basic authentication, in text that the upstream may have written.
func (r remote) redact(text string) string {
	if r.token == "" {
		return text
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(tokenUser + ":" + r.token))
	return strings.NewReplacer(r.token, "***", encoded, "***").Replace(text)
}

// describeError turns a failed git command into a message for the agent: the summary on the first line,
// and git's own output below it, with the token masked. Any other error, and nil, is returned as it is.
func (r remote) describeError(summary string, err error) error {
	if refusal := git.Refusal(err); refusal != nil {
		return fmt.Errorf("%s:\n%s", summary, r.redact(refusal.Stderr))
	}
	return err
}

// describeLocalError is describeError for a command that used no token.
func describeLocalError(summary string, err error) error {
	return remote{}.describeError(summary, err)
}
