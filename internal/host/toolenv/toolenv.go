// Package toolenv makes package managers work in a sandbox as they do on the server's machine: through the run's proxy,
// with the machine's mirrors and certificates, and with none of its credentials.
package toolenv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// Machine is how the server's machine reaches packages. The zero value goes straight to the public registries.
type Machine struct {
	// Host is the part that stays outside, with the proxy.
	Host egress.Host
	// env and mounts are what a sandbox gets. They hold no credential.
	env    map[string]string
	mounts []string
	// pipViaProxy makes pip use the proxy even for loopback.
	pipViaProxy bool
}

// Read reads the proxy, mirror and CA settings of the environment, and of Go's, npm's and pip's files.
func Read(getenv func(string) string, homeDir string) (Machine, error) {
	return read(getenv, homeDir, "/")
}

// survey fills a Machine. It goes on after an error, so that all of them are reported at once.
type survey struct {
	Machine
	getenv func(string) string
	// root is where the machine-wide files are looked for.
	home, root string
	standIns   int
	err        error
}

func read(getenv func(string) string, home, root string) (Machine, error) {
	s := survey{Machine: Machine{env: map[string]string{}}, getenv: getenv, home: home, root: root}
	s.Host.Proxy, s.err = egress.ProxyFromEnv(getenv)
	s.readGo()
	s.readNPM()
	s.readPip()
	for _, key := range caVariables {
		s.addCA(key, getenv(key))
	}
	return s.Machine, s.err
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

// caches maps variables to folders below a space's cache, which its agents and its setup command share.
// Other tools, such as Maven and Gradle, keep theirs in the agent's home.
var caches = map[string]string{
	"GOMODCACHE": "go/mod", "GOCACHE": "go/build", "npm_config_cache": "npm", "PIP_CACHE_DIR": "pip", "UV_CACHE_DIR": "uv",
	"CARGO_HOME": "cargo",
}

// Sandbox returns the variables and read-only mounts that lead a sandbox's tools to the proxy at gatewayURL, such as
// http://127.0.0.1:29417. The caller mounts cacheDir writable, for one space only; if it is empty, caches stay in the agent's home.
func (m Machine) Sandbox(gatewayURL, token, cacheDir string) (env, readOnlyMounts []string) {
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
	// Yarn 2 and later read only variables of their own.
	for _, key := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"} {
		pairs[key] = gateway.String()
	}
	if m.pipViaProxy {
		pairs["PIP_PROXY"] = gateway.String()
	}
	if cacheDir != "" {
		for key, folder := range caches {
			pairs[key] = filepath.Join(cacheDir, folder)
		}
	}
	maps.Copy(pairs, m.env)
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		env = append(env, key+"="+pairs[key])
	}
	// A file that has gone since the server started must not keep every sandbox from starting.
	return env, slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(m.mounts))), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}
