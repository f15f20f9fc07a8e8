// Package giturl checks the URL of a git repo, without contacting it.
package giturl

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/dispatch/dispatch/internal/core/run"
)

// scpLike matches git's short form of an ssh URL, as in git@host:repo.git.
var scpLike = regexp.MustCompile(`^(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\]):[^:@-][^@]*$`)

// Check returns a *run.InvalidError unless location is a git URL that is safe to store, to show, and to pass to git.
// The error never repeats the URL, since that may hold a secret.
func Check(location string) error {
	malformed := run.Invalidf("a repo must be an absolute path or a git URL, such as https://host/repo.git or git@host:repo.git")
	if strings.ContainsFunc(location, unicode.IsControl) {
		return malformed
	}
	if !strings.Contains(location, "://") {
		if !scpLike.MatchString(location) {
			return malformed
		}
		return nil
	}
	u, err := url.Parse(location)
	if err != nil {
		return malformed
	}
	knownScheme := slices.Contains([]string{"https", "http", "ssh", "git", "file"}, u.Scheme) && strings.HasPrefix(location, u.Scheme)
	hostFitsScheme := (u.Host == "") == (u.Scheme == "file")
	looksLikeFlag := strings.HasPrefix(u.Host, "-") || strings.HasPrefix(u.User.Username(), "-")
	if !knownScheme || !hostFitsScheme || looksLikeFlag {
		return malformed
	}
	// A user name counts as a credential except with ssh, because over HTTP that is how tokens are passed.
	_, hasPassword := u.User.Password()
	if hasPassword || u.RawQuery != "" || (u.User != nil && u.Scheme != "ssh") {
		return run.Invalidf("the repo's URL holds credentials, which would be stored and shown: remove them, and use a git credential helper or ssh")
	}
	return nil
}

// Parse reads a git URL. It takes git's short form of an ssh URL as the long one.
func Parse(location string) (*url.URL, error) {
	if !strings.Contains(location, "://") && scpLike.MatchString(location) {
		host, path, _ := strings.Cut(location, ":")
		location = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	return url.Parse(location)
}
