package egress

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// Mirror is a package registry that the server's machine is set up to use.
type Mirror struct {
	// URL has no credential.
	URL url.URL
	// Login is the value of Authorization, if the mirror needs one. The proxy adds it to downloads below Folder, and to
	// nothing else, so that an agent can neither publish with it nor use the mirror's account pages.
	Login, Folder string
	// StandIn, if set, is a made-up plain-HTTP host name, for which the proxy makes the real request.
	StandIn string
	// Unverified is set if its client accepts any certificate from it. The proxy does not, so it leaves those tunnels alone.
	Unverified bool

	target target
}

// NewMirror takes an http or https URL. Its user and password become the Login, and its path the Folder.
func NewMirror(u *url.URL) (m Mirror, err error) {
	if u.Scheme != "http" && u.Scheme != "https" {
		return m, errors.New("not an http or https URL")
	}
	if u.User != nil {
		m.Login = BasicAuth(u.User)
	}
	m.URL, m.Folder = url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}, u.Path
	m.target, err = targetOf(u)
	return m, err
}

// Loopback reports whether the mirror is on the server's loopback.
func (m Mirror) Loopback() bool { return loopback(m.target.host) }

func (h Host) authorization(method string, u *url.URL) string {
	t, err := targetOf(u)
	// Servers differ in how they read these, so a path with any of them might lead out of the folder.
	unclear := strings.Contains(u.Path, "..") || strings.Contains(u.Path, "//") || strings.Contains(u.Path, "/./") || strings.ContainsAny(u.Path, `;\%`)
	if err != nil || unclear || method != http.MethodGet && method != http.MethodHead {
		return ""
	}
	for _, m := range h.Mirrors {
		rest, below := strings.CutPrefix(u.Path, strings.TrimSuffix(m.Folder, "/")+"/")
		// An npm registry keeps its account pages under "-/".
		if m.Login != "" && m.URL.Scheme == u.Scheme && m.target == t && below && !strings.HasPrefix(rest, "-/") {
			return m.Login
		}
	}
	return ""
}

// behind returns the mirror's URL for a stand-in's, and any other as it is.
func (h Host) behind(u url.URL) url.URL {
	for _, m := range h.Mirrors {
		if m.StandIn != "" && m.StandIn == u.Host {
			u.Scheme, u.Host = m.URL.Scheme, m.URL.Host
		}
	}
	return u
}
