package toolenv

import (
	"fmt"
	"net/url"
	"path"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// mirror reads one URL of a setting, and returns the URL that a sandbox uses for it, or nothing. For a mirror on the
// network, adjust may first change what the proxy is told.
func (s *survey) mirror(setting, raw string, adjust func(*egress.Mirror)) string {
	u, err := url.Parse(raw)
	if err == nil && (u.Scheme == "file" || u.Scheme == "") && path.IsAbs(u.Path) {
		folder, _ := s.share(setting, u.Path)
		return (&url.URL{Scheme: "file", Path: folder}).String()
	}
	var m egress.Mirror
	if err == nil {
		m, err = egress.NewMirror(u)
	}
	if err != nil {
		// The value may hold a password, so neither it nor the parser's error is repeated.
		s.fail("%s is not an http, https or file URL; percent-encode any special characters in its password", setting)
		return ""
	}
	adjust(&m)
	s.Host.Mirrors = append(s.Host.Mirrors, m)
	if m.StandIn != "" {
		m.URL.Scheme, m.URL.Host = "http", m.StandIn
	}
	return m.URL.String()
}

// standIn gives the mirror another name if its own would fail: loopback is the sandbox's own, and a tunnel hides the
// request that a credential belongs in.
func (s *survey) standIn(m *egress.Mirror) {
	if m.Loopback() || m.Login != "" && m.URL.Scheme == "https" {
		s.standIns++
		m.StandIn = fmt.Sprintf("mirror-%d.dispatch.internal", s.standIns)
	}
}
