package toolenv

import (
	"maps"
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
		env, mounts := host.Sandbox("http://127.0.0.1:29417", token, "/cache")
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
			"pip.test": basic, "a.test": "", "b.test": "",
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
