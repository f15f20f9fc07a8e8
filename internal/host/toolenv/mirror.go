package toolenv

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"

	"github.com/jdx/go-netrc"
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
	mirror.Login = cmp.Or(mirror.Login, r.netrcLogin(mirror.URL.Hostname()))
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
		r.inventStandIn(mirror)
	}
}

func (r *reader) inventStandIn(mirror *egress.Mirror) {
	r.standIns++
	mirror.StandIn = fmt.Sprintf("mirror-%d.dispatch.internal", r.standIns)
}

// readNetrc reads the file from which Go, pip and uv take the logins for their mirrors.
func (r *reader) readNetrc() {
	file := cmp.Or(r.getenv("NETRC"), filepath.Join(r.home, ".netrc"))
	var err error
	if r.netrc, err = netrc.ParseString(string(readSettingsFile(file))); err != nil {
		r.fail("%s is not a valid .netrc file; mend or remove it", file)
	}
}

// netrcLogin returns the Authorization header for a host that .netrc names, or "". Its default entry is for no mirror.
func (r *reader) netrcLogin(host string) string {
	if r.netrc == nil {
		return ""
	}
	entry := r.netrc.Machine(host)
	if entry == nil {
		return ""
	}
	return egress.BasicAuth(url.UserPassword(entry.Get("login"), entry.Get("password")))
}

// addToolProxy has the gateway reach one tool's registries through the proxy that is set for that tool alone.
// Those are the public hosts, and the mirrors from firstMirror on. A proxy in the server's environment wins.
func (r *reader) addToolProxy(setting, proxy string, firstMirror int, hosts ...string) {
	general := r.Host.Proxy
	if proxy == "" || general == nil {
		return
	}
	own, err := egress.ProxyFromEnv(func(name string) string {
		if name == "ALL_PROXY" {
			return proxy
		}
		return r.getenv(name)
	})
	if err != nil {
		r.fail("%s is not an http, https or socks5 URL; percent-encode any special characters in its password", setting)
		return
	}
	for _, mirror := range r.Host.Mirrors[firstMirror:] {
		hosts = append(hosts, mirror.URL.Hostname())
	}
	r.Host.Proxy = func(target *url.URL) (*url.URL, error) {
		if slices.Contains(hosts, target.Hostname()) {
			return own(target)
		}
		return general(target)
	}
}
