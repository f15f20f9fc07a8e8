package egress

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// login is a mirror's credential. The proxy adds it to downloads below the folder, and to nothing else, so that an
// agent can neither publish with it nor use the mirror's account pages.
type login struct {
	scheme string
	target
	folder, header string
}

func basic(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

func (h Host) authorization(method string, u *url.URL) string {
	t, err := targetOf(u)
	// Servers differ in how they read these, so a path with any of them might lead out of the folder.
	unclear := strings.Contains(u.Path, "..") || strings.Contains(u.Path, "//") || strings.Contains(u.Path, "/./") || strings.ContainsAny(u.Path, `;\%`)
	if err != nil || unclear || method != http.MethodGet && method != http.MethodHead {
		return ""
	}
	for _, l := range h.logins {
		// An npm registry keeps its account pages under "-/".
		if rest, below := strings.CutPrefix(u.Path, l.folder); below && l.scheme == u.Scheme && l.target == t && !strings.HasPrefix(rest, "-/") {
			return l.header
		}
	}
	return ""
}

// behind returns the mirror's URL for a stand-in's, and any other as it is.
func (h Host) behind(u url.URL) url.URL {
	if mirror, found := h.standIns[u.Host]; found {
		u.Scheme, u.Host = mirror.Scheme, mirror.Host
	}
	return u
}

// mirror is a registry that the host is set up to use. Its URL has no credential.
type mirror struct {
	url url.URL
	target
	// header is the value for Authorization, if it needs one.
	header string
}

// parseMirror reports false for what a sandbox cannot use. It puts the mirror's host on the allow-list.
func (s *survey) parseMirror(setting, raw string) (mirror, bool) {
	u, err := url.Parse(raw)
	if err == nil && (u.Scheme == "file" || u.Scheme == "") && path.IsAbs(u.Path) {
		folder, found := s.share(setting, u.Path)
		return mirror{url: url.URL{Scheme: "file", Path: folder}}, found
	}
	var m mirror
	if err == nil {
		m.target, err = targetOf(u)
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		// The value may hold a password, so neither it nor the parser's error is repeated.
		s.fail("%s is not an http, https or file URL; percent-encode any special characters in its password", setting)
		return m, false
	}
	if u.User != nil {
		m.header = basic(u.User)
	}
	m.url = url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	s.mirrors = append(s.mirrors, rule(m.target))
	return m, true
}

func (s *survey) addLogin(m mirror, folder string) {
	if m.header != "" {
		s.logins = append(s.logins, login{m.url.Scheme, m.target, strings.TrimSuffix(folder, "/") + "/", m.header})
	}
}

// needsStandIn reports whether the mirror's own URL would fail: loopback is the sandbox's own, and a tunnel hides the
// request that a credential belongs in.
func (m mirror) needsStandIn() bool {
	return loopback(m.host) || m.header != "" && m.url.Scheme == "https"
}

// standIn gives a mirror a made-up plain-HTTP name, for which the proxy makes the real request.
func (s *survey) standIn(m mirror) url.URL {
	name := fmt.Sprintf("mirror-%d.dispatch.internal", len(s.standIns)+1)
	s.standIns[name] = m.url
	m.url.Scheme, m.url.Host = "http", name
	return m.url
}
