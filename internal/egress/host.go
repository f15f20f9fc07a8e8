package egress

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// Host is how the server's own machine reaches packages. The zero value goes straight to the public registries.
type Host struct {
	// env and mounts are what a sandbox gets. They hold no credential.
	env    map[string]string
	mounts []string
	// pipViaProxy makes pip use the proxy even for loopback.
	pipViaProxy bool

	proxy    func(*url.URL) (*url.URL, error)
	roots    *x509.CertPool
	mirrors  []rule
	logins   []login
	standIns map[string]url.URL
}

// ReadHost reads the proxy, mirror and CA settings of the environment, and of Go's, npm's and pip's files.
func ReadHost(getenv func(string) string, homeDir string) (Host, error) {
	return readHost(getenv, homeDir, "/")
}

// survey fills a Host. It goes on after an error, so that all of them are reported at once.
type survey struct {
	Host
	getenv func(string) string
	// root is where the machine-wide files are looked for.
	home, root string
	err        error
}

func readHost(getenv func(string) string, home, root string) (Host, error) {
	s := survey{Host: Host{env: map[string]string{}, standIns: map[string]url.URL{}}, getenv: getenv, home: home, root: root}
	s.readProxy()
	s.readGo()
	s.readNPM()
	s.readPip()
	for _, key := range caVariables {
		s.addCA(key, getenv(key))
	}
	if s.err != nil {
		return Host{}, s.err
	}
	return s.Host, nil
}

func (s *survey) fail(format string, args ...any) {
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
}

func (s *survey) set(key, value string) {
	if value != "" {
		s.env[key] = value
	}
}

func (s *survey) eitherCase(key string) string {
	return cmp.Or(s.getenv(strings.ToUpper(key)), s.getenv(strings.ToLower(key)))
}

func (s *survey) readProxy() {
	read := func(key string) string {
		value := cmp.Or(s.eitherCase(key), s.eitherCase("ALL_PROXY"))
		if value == "" {
			return ""
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		// The value may hold a password, so neither it nor the parser's error is repeated.
		if u, err := url.Parse(value); err != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" {
			s.fail("%s (or ALL_PROXY) is not an http, https or socks5 URL; percent-encode any special characters in its password", key)
		}
		return value
	}
	s.proxy = (&httpproxy.Config{HTTPProxy: read("HTTP_PROXY"), HTTPSProxy: read("HTTPS_PROXY"), NoProxy: s.eitherCase("NO_PROXY")}).ProxyFunc()
}

func (h Host) proxyFor(scheme string, t target) (*url.URL, error) {
	if h.proxy == nil {
		return nil, nil
	}
	return h.proxy(&url.URL{Scheme: scheme, Host: t.address()})
}

// caches maps variables to folders below the shared cache. Maven's is not shared because `mvn install` puts a space's
// own builds there, nor Gradle's, whose locks need a network in common.
var caches = map[string]string{
	"GOMODCACHE": "go/mod", "GOCACHE": "go/build", "npm_config_cache": "npm", "PIP_CACHE_DIR": "pip", "UV_CACHE_DIR": "uv",
	"CARGO_HOME": "cargo",
}

// Sandbox returns the variables and read-only mounts that lead a sandbox's tools to the proxy at gatewayURL, such as
// http://127.0.0.1:29417. The caller mounts cacheDir writable; if it is empty, caches stay in the agent's home.
func (h Host) Sandbox(gatewayURL, token, cacheDir string) (env, readOnlyMounts []string) {
	const user, local = "dispatch", "localhost,127.0.0.1,::1,0.0.0.0,sandbox"
	gateway := url.URL{Scheme: "http", User: url.UserPassword(user, token), Host: strings.TrimRight(strings.TrimPrefix(gatewayURL, "http://"), "/")}
	// Gradle reads no proxy variables, and by default its JVM will not send a password for a tunnel.
	java := "-Djdk.http.auth.tunneling.disabledSchemes="
	for _, scheme := range []string{"http", "https"} {
		java += fmt.Sprintf(" -D%[1]s.proxyHost=%[2]s -D%[1]s.proxyPort=%[3]s -D%[1]s.proxyUser=%[4]s -D%[1]s.proxyPassword=%[5]s",
			scheme, gateway.Hostname(), gateway.Port(), user, token)
	}
	pairs := map[string]string{
		"NO_PROXY": local, "no_proxy": local, "GIT_HTTP_PROXY_AUTHMETHOD": "basic", "GRADLE_OPTS": java,
	}
	for _, key := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		pairs[key] = gateway.String()
	}
	if h.pipViaProxy {
		pairs["PIP_PROXY"] = gateway.String()
	}
	if cacheDir != "" {
		for key, folder := range caches {
			pairs[key] = filepath.Join(cacheDir, folder)
		}
	}
	maps.Copy(pairs, h.env)
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		env = append(env, key+"="+pairs[key])
	}
	// A file that has gone since the server started must not keep every sandbox from starting.
	return env, slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(h.mounts))), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}
