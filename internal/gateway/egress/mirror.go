package egress

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/dispatch/dispatch/internal/core/netrule"
)

// PlaceholderLogin is an Authorization header for a tool that insists on having one. The proxy replaces it with the mirror's.
const PlaceholderLogin = "added-by-dispatch"

// Mirror is a package registry that the server's machine is configured to use.
type Mirror struct {
	// URL is the mirror's address, without credentials.
	URL url.URL
	// Login is the value of the Authorization header, if the mirror needs one. The proxy adds it only to
	// downloads under Folder, so that an agent can neither publish with it nor use the mirror's account pages.
	Login string
	// Folder is the path on the mirror's host under which its packages are.
	Folder string
	// StandIn, if set, is an invented host name that the sandbox's tools are given in place of the mirror's.
	// They send it plain HTTP, which lets the proxy add the login and make the real request itself.
	StandIn string
	// StandInOnly is set if the mirror's clients trust only their own certificates, so that tunnels to it cannot be intercepted.
	StandInOnly bool
	// Unverified is set if the package manager is configured to accept any certificate from the mirror.
	// The proxy always verifies certificates, so it does not intercept tunnels to such a mirror.
	Unverified bool

	target netrule.Target
}

// NewMirror returns the mirror at an http or https URL. The URL's user and password become the Login, and its path the Folder.
func NewMirror(u *url.URL) (Mirror, error) {
	if !isWebURL(u) {
		return Mirror{}, errors.New("not an http or https URL")
	}
	target, err := TargetOf(u)
	if err != nil {
		return Mirror{}, err
	}
	mirror := Mirror{
		URL:    url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath},
		Folder: u.Path,
		target: target,
	}
	if u.User != nil {
		mirror.Login = BasicAuth(u.User)
	}
	return mirror, nil
}

// Loopback reports whether the mirror is on the server's loopback interface.
func (m Mirror) Loopback() bool { return isLoopback(m.target.Host) }

// contains reports whether a URL, which has the given target, lies under the mirror's folder. It also returns the path from there.
func (m Mirror) contains(u *url.URL, target netrule.Target) (rest string, ok bool) {
	if m.target != target || m.URL.Scheme != u.Scheme {
		return "", false
	}
	return strings.CutPrefix(u.Path, strings.TrimSuffix(m.Folder, "/")+"/")
}

// authorization returns the login to add to a request, or "" unless the request is a download from a mirror that needs one.
func (h Host) authorization(method string, u *url.URL) string {
	if method != http.MethodGet && method != http.MethodHead {
		return ""
	}
	if ambiguousPath(u.Path) {
		return ""
	}
	target, err := TargetOf(u)
	if err != nil {
		return ""
	}
	for _, mirror := range h.Mirrors {
		rest, ok := mirror.contains(u, target)
		// An npm registry keeps its account pages under "-/".
		if ok && mirror.Login != "" && !strings.HasPrefix(rest, "-/") {
			return mirror.Login
		}
	}
	return ""
}

// ambiguousPath reports whether servers might normalise a path in different ways, so that it could lead out of a mirror's folder.
func ambiguousPath(path string) bool {
	return strings.Contains(path, "..") ||
		strings.Contains(path, "//") ||
		strings.Contains(path, "/./") ||
		strings.ContainsAny(path, `;\%`)
}

// resolveStandIn replaces a mirror's stand-in host by the real one. It returns any other URL unchanged.
func (h Host) resolveStandIn(u url.URL) url.URL {
	for _, mirror := range h.Mirrors {
		if mirror.StandIn != "" && mirror.StandIn == u.Host {
			u.Scheme = mirror.URL.Scheme
			u.Host = mirror.URL.Host
		}
	}
	return u
}
