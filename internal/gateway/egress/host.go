package egress

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/dispatch/dispatch/internal/core/netrule"
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
)

// Host describes how the server's own machine reaches the network. The zero value connects directly.
type Host struct {
	// Proxy returns the machine's own proxy for a URL, if it has one.
	Proxy func(*url.URL) (*url.URL, error)
	// Roots are the certificates to trust. Nil means the system's.
	Roots *x509.CertPool
	// Mirrors are on every run's allow-list.
	Mirrors []Mirror
	// Downloads, if set, caches package files for all runs.
	Downloads *downloads.Store
	// Authority must be set, and trusted by the run's tools, for files of HTTPS registries to be cached.
	Authority *Authority
}

// ProxyFromEnv builds Host.Proxy from HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, in upper or lower case.
func ProxyFromEnv(getenv func(string) string) (func(*url.URL) (*url.URL, error), error) {
	get := func(key string) string {
		if value := getenv(key); value != "" {
			return value
		}
		return getenv(strings.ToLower(key))
	}
	config := httpproxy.Config{NoProxy: get("NO_PROXY")}
	for key, setting := range map[string]*string{"HTTP_PROXY": &config.HTTPProxy, "HTTPS_PROXY": &config.HTTPSProxy} {
		if get(key) == "" {
			key = "ALL_PROXY"
		}
		*setting = get(key)
		if *setting == "" {
			continue
		}
		if !strings.Contains(*setting, "://") {
			*setting = "http://" + *setting
		}
		// The value may hold a password, so the message quotes neither it nor the parser's error.
		if !isProxyURL(*setting) {
			return nil, fmt.Errorf("%s is not an http, https or socks5 URL; percent-encode any special characters in its password", key)
		}
	}
	return config.ProxyFunc(), nil
}

func isProxyURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil {
		return false
	}
	return parsed.Hostname() != "" && defaultPorts[parsed.Scheme] != ""
}

// proxyFor returns the machine's own proxy for a target, or nil to connect directly.
func (h Host) proxyFor(scheme string, target netrule.Target) (*url.URL, error) {
	if h.Proxy == nil {
		return nil, nil
	}
	return h.Proxy(&url.URL{Scheme: scheme, Host: target.Address()})
}

// BasicAuth returns the value of an Authorization header for a user and password.
func BasicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
