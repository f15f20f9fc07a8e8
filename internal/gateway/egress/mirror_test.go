package egress

import (
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/gateway/egress/egresstest"
)

func TestAMirrorsCredentialIsAddedOnlyToDownloadsFromIt(t *testing.T) {
	secure := httptest.NewTLSServer(egresstest.Echo)
	defer secure.Close()
	host := Host{Roots: x509.NewCertPool()}
	host.Roots.AddCert(secure.Certificate())
	goProxy, goErr := NewMirror(&url.URL{Scheme: "https", User: url.UserPassword("a", "b"), Host: "example.com", Path: "/go"})
	npm, npmErr := NewMirror(&url.URL{Scheme: "http", Host: "npm.test", Path: "/npm/"})
	check(t, errors.Join(goErr, npmErr))
	goProxy.StandIn, npm.Login = "mirror-1.dispatch.internal", "Bearer marker"
	host.Mirrors = []Mirror{goProxy, npm}
	n := &egresstest.Network{
		Names:   map[string][]string{"npm.test": {"10.0.0.5"}, "example.com": {"10.0.0.5"}, "pypi.org": {"203.0.113.7"}},
		Servers: map[string]*httptest.Server{"10.0.0.5:443": secure, "10.0.0.5:80": egresstest.Serve(t, egresstest.Echo), "203.0.113.7:80": egresstest.Serve(t, egresstest.Echo)},
	}
	p := open(t, n, Config{Token: token, Host: host})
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
	if status, _ := ask(t, p, "CONNECT", "npm.test:443"); status != http.StatusForbidden {
		t.Errorf("another port of a mirror: got %d", status)
	}
	if status, _ := ask(t, p, "TRACE", "http://npm.test/npm/a"); status != http.StatusBadRequest {
		t.Errorf("TRACE: got %d", status)
	}
}
