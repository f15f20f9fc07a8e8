package egress

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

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
		all := newRules(host.mirrors, nil)
		for mirror, want := range map[target]bool{{"sum.test", 443}: true, {"b.test", 443}: true, {"pip.test", 80}: true, {"pip.test", 443}: false, {"loses.test", 443}: false} {
			if named, _ := all.judge(mirror); named != want {
				t.Errorf("%v is listed: %v", mirror, named)
			}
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

func TestAMirrorsCredentialIsAddedOnlyToDownloadsFromIt(t *testing.T) {
	secure := httptest.NewTLSServer(echo)
	defer secure.Close()
	host, err := machine(t, map[string]string{"GOPROXY": "https://a:b@example.com/go", "SSL_CERT_FILE": "$HOME/ca.pem"}, map[string]string{
		".npmrc": "registry=http://npm.test/npm/\n//npm.test/npm/:_authToken=marker",
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})),
	})
	check(t, err)
	n := &network{
		names:   map[string][]string{"npm.test": {"10.0.0.5"}, "example.com": {"10.0.0.5"}, "pypi.org": {"203.0.113.7"}},
		servers: map[string]*httptest.Server{"10.0.0.5:443": secure, "10.0.0.5:80": serve(t, echo), "203.0.113.7:80": serve(t, echo)},
	}
	p := n.proxy(t, Config{Token: token, Host: host})
	for request, want := range map[string]string{
		"GET http://mirror-1.dispatch.internal/go/m": "Basic YTpi", "GET http://npm.test/npm/a/-/a.tgz": "Bearer marker",
		"PUT http://npm.test/npm/a": "", "GET http://npm.test/api": "", "GET http://npm.test/npm/%2e%2e/api": "",
		"GET http://npm.test/npm/-/npm/v1/tokens": "", "GET http://pypi.org/npm/a": "", "GET http://mirror-1.dispatch.internal/gone": "",
	} {
		method, target, _ := strings.Cut(request, " ")
		status, body := ask(t, p, method, target)
		if status != http.StatusOK || !strings.HasSuffix(body, want) || want == "" && strings.Contains(body, " ") {
			t.Errorf("%s: got %d %s", request, status, body)
		}
	}
	if status, _ := ask(t, p, "TRACE", "http://npm.test/npm/a"); status != http.StatusBadRequest {
		t.Errorf("TRACE: got %d", status)
	}
}
