package egress

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
)

// Host is how the server's own machine reaches the network. The zero value goes straight out.
type Host struct {
	// Proxy returns the machine's own proxy for a URL, if it has one.
	Proxy func(*url.URL) (*url.URL, error)
	// Roots are the certificates to trust. Nil means the system's.
	Roots *x509.CertPool
	// Mirrors are on every run's allow-list.
	Mirrors []Mirror
	// Downloads, if set, keeps package files for all runs. Those of HTTPS registries need an Authority that the run's tools trust.
	Downloads *downloads.Store
	Authority *Authority
}

// ProxyFromEnv reads HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, in either case.
func ProxyFromEnv(getenv func(string) string) (func(*url.URL) (*url.URL, error), error) {
	get := func(key string) string { return cmp.Or(getenv(key), getenv(strings.ToLower(key))) }
	config := httpproxy.Config{NoProxy: get("NO_PROXY")}
	for key, setting := range map[string]*string{"HTTP_PROXY": &config.HTTPProxy, "HTTPS_PROXY": &config.HTTPSProxy} {
		if get(key) == "" {
			key = "ALL_PROXY"
		}
		if *setting = get(key); *setting == "" {
			continue
		}
		if !strings.Contains(*setting, "://") {
			*setting = "http://" + *setting
		}
		// The value may hold a password, so neither it nor the parser's error is repeated.
		if u, err := url.Parse(*setting); err != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" {
			return nil, fmt.Errorf("%s is not an http, https or socks5 URL; percent-encode any special characters in its password", key)
		}
	}
	return config.ProxyFunc(), nil
}

func (h Host) proxyFor(scheme string, t target) (*url.URL, error) {
	if h.Proxy == nil {
		return nil, nil
	}
	return h.Proxy(&url.URL{Scheme: scheme, Host: t.address()})
}

// BasicAuth is the value of an Authorization header for a user and password.
func BasicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
