package toolenv

import (
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const token = "run-token"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine reads one that has only these variables, and these files in a home folder, which $HOME stands for.
func machine(t *testing.T, env, files map[string]string) (Machine, error) {
	home := t.TempDir()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
	}
	return read(func(key string) string { return strings.ReplaceAll(env[key], "$HOME", home) }, home, home)
}

func TestSettingsReachTheSandboxWithoutCredentials(t *testing.T) {
	files := map[string]string{
		".config/go/env":       "GOPROXY=https://me:marker@go.test/go|plain.test/go,direct\nGOPRIVATE=git.test/*\nGOSUMDB=sum.test+key\n",
		".npmrc":               "; comment\nregistry = \"https://${NPM_HOST}/npm/\"\n@own:registry=http://me:marker@own.test/\n//npm.test/:_authToken=marker\nfund\n",
		"etc/pip.conf":         "[global]\nindex-url = https://loses.test/simple\n",
		".config/pip/pip.conf": "[global]\nindex_url: http://me:marker@pip.test/simple\nextra-index-url =\n  https://a.test/simple\n  https://b.test/simple\ntrusted-host = pip.test\n",
		"ca/root.pem":          "certificate",
	}
	for _, messy := range []bool{false, true} {
		for name, content := range files {
			if messy {
				files[name] = "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n")
			}
		}
		host, err := machine(t, map[string]string{
			"NPM_HOST": "npm.test", "HTTPS_PROXY": "http://me:marker@proxy.test", "NO_PROXY": "marker.test",
			"NODE_EXTRA_CA_CERTS": "$HOME/ca/root.pem", "PIP_CERT": "~/ca/root.pem", "SSL_CERT_FILE": "$HOME/missing",
		}, files)
		check(t, err)
		env, mounts, err := host.Sandbox(Spec{GatewayURL: "http://127.0.0.1:29417", Token: token, Cache: "/cache", Config: t.TempDir()})
		check(t, err)
		if len(mounts) != 1 || strings.Contains(strings.Join(env, " "), "marker") {
			t.Fatalf("got %q and %q", env, mounts)
		}
		for _, want := range []string{
			"GOPROXY=http://mirror-1.dispatch.internal/go|https://plain.test/go,direct", "GOPRIVATE=git.test/*", "GOSUMDB=sum.test+key",
			"npm_config_registry=http://mirror-2.dispatch.internal/npm/", "npm_config_@own:registry=http://own.test/",
			"PIP_INDEX_URL=http://pip.test/simple", "PIP_EXTRA_INDEX_URL=https://a.test/simple https://b.test/simple", "PIP_TRUSTED_HOST=pip.test",
			"https_proxy=http://dispatch:run-token@127.0.0.1:29417", "GOMODCACHE=/cache/go/mod", "NODE_EXTRA_CA_CERTS=" + mounts[0], "PIP_CERT=" + mounts[0],
		} {
			if !slices.Contains(env, want) {
				t.Errorf("want %s in %q", want, env)
			}
		}
		logins := map[string]string{}
		for _, m := range host.Host.Mirrors {
			logins[m.URL.Host+m.Folder] = m.Login
		}
		const basic = "Basic bWU6bWFya2Vy"
		if want := map[string]string{
			"go.test/go": basic, "plain.test/go": "", "sum.test": "", "npm.test/npm/": "Bearer marker", "own.test/": basic,
			"pip.test": basic, "a.test": "", "b.test": "", "repo.maven.apache.org/maven2": "",
		}; !maps.Equal(logins, want) {
			t.Errorf("the proxy is told of %q", logins)
		}
	}
}

func TestBadSettingsAreNamedAndNotQuoted(t *testing.T) {
	for key, value := range map[string]string{
		"HTTPS_PROXY": "http://me:marker%@proxy.test", "GOPROXY": "https://me:marker%@go.test", "PIP_INDEX_URL": "ftp://me:marker@pip.test",
		"SSL_CERT_DIR": "$HOME/tls", "GIT_SSL_CAPATH": "$HOME",
	} {
		_, err := machine(t, map[string]string{key: value}, map[string]string{"tls/private/key": "-----BEGIN PRIVATE KEY-----marker"})
		if err == nil || !strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestUVCargoMavenAndNetrcSettingsReachTheSandboxWithoutCredentials(t *testing.T) {
	for _, save := range []func(string) string{
		func(text string) string { return text },
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n\r\n") },
	} {
		host, err := machine(t, map[string]string{"NEXUS": "marker", "UV_INDEX": "own=https://own.test/simple", "UV_INDEX_OWN_USERNAME": "me", "UV_INDEX_OWN_PASSWORD": "marker"},
			map[string]string{
				".netrc":             save("machine uv.test\n  login me\n  password marker\ndefault login all password marker\n"),
				".npmrc":             save("https-proxy=http://me:marker@office.test:3128\n"),
				".config/uv/uv.toml": save("[[index]]\nurl = \"https://uv.test/simple\"\ndefault = true\n"),
				".cargo/config.toml": save("[source.crates-io]\nreplace-with = \"corp\"\n[registries.corp]\nindex = \"sparse+https://cargo.test/c/index/\"\n" +
					"credential-provider = [\"helper\"]\n[build]\njobs = 2\n"),
				".cargo/credentials.toml": save("[registries.corp]\ntoken = \"Bearer marker\"\n"),
				".m2/settings.xml": save(`<?xml version="1.0" encoding="ISO-8859-1"?>
					<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
					<servers><server><id>n</id><username>me</username><password>${env.NEXUS}</password></server></servers>
					<mirrors><mirror><id>n</id><mirrorOf>*</mirrorOf><url> https://nexus.test/m2 </url></mirror></mirrors></settings>`),
			})
		check(t, err)
		dir := t.TempDir()
		check(t, host.ShareCargoConfig(dir))
		env, _, err := host.Sandbox(Spec{GatewayURL: "http://127.0.0.1:29417", Token: token, Cache: "/cache", Config: dir})
		check(t, err)
		inside := strings.Join(env, "\n") + string(readSettingsFile(dir+"/.cargo/config.toml")) + string(readSettingsFile(dir+"/maven/settings.xml"))
		for _, want := range []string{
			"UV_DEFAULT_INDEX=https://uv.test/simple", "UV_INDEX=own=https://own.test/simple", "replace-with = 'corp'",
			"sparse+https://cargo.test/c/index/", "<url>http://mirror-1.dispatch.internal/m2</url>", "<port>29417</port>", "/cache/maven",
		} {
			if !strings.Contains(inside, want) || strings.Contains(inside, "marker") {
				t.Fatalf("want %s and no credential in %s", want, inside)
			}
		}
		logins := map[string]string{}
		for _, m := range host.Host.Mirrors {
			logins[m.URL.Host+m.Folder] = m.Login
		}
		const basic = "Basic bWU6bWFya2Vy"
		if want := map[string]string{"uv.test": basic, "own.test": basic, "cargo.test/c": "Bearer marker", "nexus.test/m2": basic}; !maps.Equal(logins, want) {
			t.Errorf("the proxy is told of %q", logins)
		}
		for target, want := range map[string]bool{"registry.npmjs.org:443": true, "pypi.org:443": false} {
			if via, err := host.Host.Proxy(&url.URL{Scheme: "https", Host: target}); err != nil || (via != nil) != want {
				t.Errorf("%s is reached through %v: %v", target, via, err)
			}
		}
	}
}
