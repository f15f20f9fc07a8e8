// Package toolenv makes package managers work in a sandbox as they do on the server's machine: through the run's proxy,
// with the machine's mirrors and certificates, and with none of its credentials.
//
// Read collects the machine's settings once, with a file here for each package manager. Machine.Sandbox turns them into
// one sandbox's environment. The credentials stay with the proxy, which adds them to requests on their way out.
package toolenv

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

const (
	// proxyUser is the user name with which tools log in to the proxy. The password is the run's token.
	proxyUser = "dispatch"
	// localHosts are the sandbox's own names, which tools reach without the proxy.
	localHosts = "localhost,127.0.0.1,::1,0.0.0.0,sandbox"
)

// cacheFolders maps each variable that places a tool's cache to its folder below a space's cache, which the space's agents and
// its setup command share. Other tools, such as Maven and Gradle, keep their caches in the agent's home.
var cacheFolders = map[string]string{
	"GOMODCACHE":       "go/mod",
	"GOCACHE":          "go/build",
	"npm_config_cache": "npm",
	"PIP_CACHE_DIR":    "pip",
	"UV_CACHE_DIR":     "uv",
	"CARGO_HOME":       "cargo",
}

// Machine is how the server's machine reaches packages. The zero value goes straight to the public registries.
type Machine struct {
	// Host is what the proxy is told. It stays outside the sandbox, and includes the mirrors' credentials.
	Host egress.Host
	// env and mounts are what every sandbox gets. They hold no credential.
	env    map[string]string
	mounts []string
	// pipViaProxy makes pip use the proxy even for loopback addresses, because its index is on the machine's loopback.
	pipViaProxy bool
}

// Sandbox returns the variables and read-only mounts that lead a sandbox's tools to the proxy at gatewayURL, such as
// http://127.0.0.1:29417. The caller mounts cacheDir writable, for one space only. If it is empty, caches stay in the agent's home.
func (m Machine) Sandbox(gatewayURL, token, cacheDir string) (env, readOnlyMounts []string) {
	proxy := url.URL{
		Scheme: "http",
		User:   url.UserPassword(proxyUser, token),
		Host:   strings.TrimRight(strings.TrimPrefix(gatewayURL, "http://"), "/"),
	}
	variables := map[string]string{
		"NO_PROXY":                  localHosts,
		"no_proxy":                  localHosts,
		"GIT_HTTP_PROXY_AUTHMETHOD": "basic",
		"GRADLE_OPTS":               gradleOptions(proxy, token),
	}
	// Yarn 2 and later ignore the usual variables, and read only their own.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"} {
		variables[name] = proxy.String()
	}
	if m.pipViaProxy {
		variables["PIP_PROXY"] = proxy.String()
	}
	if cacheDir != "" {
		for name, folder := range cacheFolders {
			variables[name] = filepath.Join(cacheDir, folder)
		}
	}
	maps.Copy(variables, m.env)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env, m.existingMounts()
}

// gradleOptions returns the JVM options that point Gradle at the proxy, since it reads no proxy variables.
func gradleOptions(proxy url.URL, token string) string {
	// By default, a JVM refuses to send a password when it opens a tunnel.
	options := "-Djdk.http.auth.tunneling.disabledSchemes="
	for _, scheme := range []string{"http", "https"} {
		options += fmt.Sprintf(" -D%[1]s.proxyHost=%[2]s -D%[1]s.proxyPort=%[3]s -D%[1]s.proxyUser=%[4]s -D%[1]s.proxyPassword=%[5]s",
			scheme, proxy.Hostname(), proxy.Port(), proxyUser, token)
	}
	return options
}

// existingMounts returns the mounts, sorted and without duplicates. It leaves out any path that has been deleted
// since the server started, which would otherwise keep every sandbox from starting.
func (m Machine) existingMounts() []string {
	sorted := slices.Sorted(slices.Values(m.mounts))
	var existing []string
	for _, path := range slices.Compact(sorted) {
		if _, err := os.Stat(path); err == nil {
			existing = append(existing, path)
		}
	}
	return existing
}
