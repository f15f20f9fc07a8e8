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
// its setup command share. Maven's is placed by its settings. Other tools, such as Gradle, keep their caches in the agent's home.
var cacheFolders = map[string]string{
	"GOMODCACHE":            "go/mod",
	"GOCACHE":               "go/build",
	"npm_config_cache":      "npm",
	"PIP_CACHE_DIR":         "pip",
	"UV_CACHE_DIR":          "uv",
	"CARGO_HOME":            "cargo",
	"pnpm_config_store_dir": "pnpm",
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
	// nodeWarns reports whether the machine's Node warns at each start that it has been told to use the proxy.
	nodeWarns func() bool
	// cargo and mavenMirrors are settings that those tools take from files alone. cargoHome has the user's own.
	cargo        cargoConfig
	cargoHome    string
	mavenMirrors []mavenMirror
}

// Spec describes one sandbox.
type Spec struct {
	// GatewayURL is the sandbox's proxy, such as http://127.0.0.1:29417, and Token is its password.
	GatewayURL, Token string
	// Dir is where the sandbox's command starts.
	Dir string
	// Cache is the folder of package caches, which the caller mounts writable, for one space only.
	Cache string
	// Config is a folder for the sandbox's own settings files, which the caller mounts read-only.
	Config string
}

// Sandbox returns the variables and read-only mounts that lead a sandbox's tools to its proxy and its caches.
func (m Machine) Sandbox(spec Spec) (env, readOnlyMounts []string, err error) {
	proxy := url.URL{
		Scheme: "http",
		User:   url.UserPassword(proxyUser, spec.Token),
		Host:   strings.TrimRight(strings.TrimPrefix(spec.GatewayURL, "http://"), "/"),
	}
	variables := map[string]string{
		"NO_PROXY":                  localHosts,
		"no_proxy":                  localHosts,
		"GIT_HTTP_PROXY_AUTHMETHOD": "basic",
		"GRADLE_OPTS":               gradleOptions(proxy, spec.Token),
		"NODE_USE_ENV_PROXY":        "1",
	}
	// Yarn 2 and later ignore the usual variables, and read only their own.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"} {
		variables[name] = proxy.String()
	}
	if m.nodeWarns != nil && m.nodeWarns() {
		variables["NODE_OPTIONS"] = "--disable-warning=" + nodeProxyWarning
	}
	if m.pipViaProxy {
		variables["PIP_PROXY"] = proxy.String()
	}
	for name, folder := range cacheFolders {
		variables[name] = filepath.Join(spec.Cache, folder)
	}
	// Up to version 10, pnpm reads npm's variables, and left alone would put its store in the worktree.
	// npm warns about this one, so only pnpm's repos get it.
	if _, err := os.Lstat(filepath.Join(spec.Dir, "pnpm-lock.yaml")); err == nil {
		variables["npm_config_store_dir"] = variables["pnpm_config_store_dir"]
	}
	mavenEnv, err := m.writeMavenSettings(spec, proxy)
	if err != nil {
		return nil, nil, fmt.Errorf("write Maven's settings: %w", err)
	}
	maps.Copy(variables, mavenEnv)
	maps.Copy(variables, m.env)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env, m.existingMounts(), nil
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
