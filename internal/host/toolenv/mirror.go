package toolenv

import (
	"fmt"
	"net/url"
	"path"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// addMirror makes one URL from a setting usable in sandboxes, and returns the URL that they must be given for it, or "" if it is invalid.
// A local folder is mounted. A mirror on the network is made known to the proxy, after adjust has had a chance to change it.
func (r *reader) addMirror(setting, rawURL string, adjust func(*egress.Mirror)) string {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		r.failBadURL(setting)
		return ""
	}
	isFolder := (parsed.Scheme == "file" || parsed.Scheme == "") && path.IsAbs(parsed.Path)
	if isFolder {
		folder, _ := r.mount(setting, parsed.Path)
		return (&url.URL{Scheme: "file", Path: folder}).String()
	}
	mirror, err := egress.NewMirror(parsed)
	if err != nil {
		r.failBadURL(setting)
		return ""
	}
	adjust(&mirror)
	r.Host.Mirrors = append(r.Host.Mirrors, mirror)

	sandboxURL := mirror.URL
	if mirror.StandIn != "" {
		sandboxURL.Scheme = "http"
		sandboxURL.Host = mirror.StandIn
	}
	return sandboxURL.String()
}

// failBadURL names only the setting. The URL may hold a password, and the parser's error would quote it.
func (r *reader) failBadURL(setting string) {
	r.fail("%s is not an http, https or file URL; percent-encode any special characters in its password", setting)
}

// assignStandIn invents a host name for a mirror that a sandbox could not use under its own. That is so in two cases.
// A loopback address would mean the sandbox's own loopback. And HTTPS would hide the request from the proxy, which must add the login to it.
func (r *reader) assignStandIn(mirror *egress.Mirror) {
	needsLoginInTLS := mirror.Login != "" && mirror.URL.Scheme == "https"
	if mirror.Loopback() || needsLoginInTLS {
		r.standIns++
		mirror.StandIn = fmt.Sprintf("mirror-%d.dispatch.internal", r.standIns)
	}
}
