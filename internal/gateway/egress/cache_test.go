package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
	"github.com/dispatch/dispatch/internal/gateway/egress/egresstest"
)

// registries is a host with a store, before a made-up public npm registry, a mirror, and a host for large files.
type registries struct {
	host    Host
	network *egresstest.Network
	// sent notes each body that a registry sent.
	sent egresstest.Notes
	// edition is part of the mirror's files, which can be published again.
	edition atomic.Int32
}

func newRegistries(t *testing.T) *registries {
	r := &registries{}
	handler := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		name := path.Base(request.URL.Path)
		etag := fmt.Sprintf(`"%d"`, r.edition.Load())
		w.Header().Set("Etag", etag)
		switch {
		case request.Header.Get("If-None-Match") == etag:
			w.WriteHeader(http.StatusNotModified)
			return
		case name == "large-1.tgz":
			http.Redirect(w, request, "https://storage.googleapis.com/blob?signature=1", http.StatusFound)
			return
		case name == "private-1.tgz":
			w.Header().Set("Cache-Control", "private")
		case name == "missing-1.tgz":
			w.WriteHeader(http.StatusNotFound)
		case name == "keyed-1.tgz" && request.Header.Get("X-Key") == "":
			w.WriteHeader(http.StatusForbidden)
			return
		}
		r.sent.Add(name)
		fmt.Fprint(w, name, etag, request.Header.Get("Authorization"), request.Header.Get("X-Key"))
	})
	outside, err := OpenAuthority(filepath.Join(t.TempDir(), "outside"))
	check(t, err)
	secure := httptest.NewUnstartedServer(handler)
	secure.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := outside.issue(hello.ServerName)
		return &certificate, err
	}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	r.network = &egresstest.Network{
		Names:   map[string][]string{"registry.npmjs.org": {"203.0.113.7"}, "storage.googleapis.com": {"203.0.113.7"}, "npm.test": {"203.0.113.7"}},
		Servers: map[string]*httptest.Server{"203.0.113.7:443": secure, "203.0.113.7:80": egresstest.Serve(t, handler)},
	}
	r.host = Host{Roots: x509.NewCertPool(), Downloads: downloads.NewStore(t.TempDir(), 1<<20)}
	r.host.Roots.AddCert(outside.certificate)
	r.host.Authority, err = OpenAuthority(filepath.Join(t.TempDir(), "authority"))
	check(t, err)
	for _, location := range []url.URL{{Path: "/open"}, {Path: "/closed", User: url.UserPassword("a", "b")}} {
		location.Scheme, location.Host = "http", "npm.test"
		mirror, err := NewMirror(&location)
		check(t, err)
		r.host.Mirrors = append(r.host.Mirrors, mirror)
	}
	return r
}

// get asks through the proxy of a new run, as a client that names itself agent and trusts only roots.
func (r *registries) get(t *testing.T, config Config, agent string, roots *x509.CertPool, location string, header http.Header) (string, error) {
	config.Token, config.Host = token, r.host
	address := egresstest.Serve(t, open(t, r.network, config)).Listener.Addr().String()
	transport := &http.Transport{
		Proxy:           http.ProxyURL(&url.URL{Scheme: "http", User: url.UserPassword("any", token), Host: address}),
		TLSClientConfig: &tls.Config{RootCAs: roots}, ProxyConnectHeader: http.Header{"User-Agent": {agent}},
	}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, location, nil)
	check(t, err)
	if header != nil {
		request.Header = header
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusForbidden {
		return "", errors.New("refused: " + string(body))
	}
	return string(body), err
}

func (r *registries) download(t *testing.T, config Config, location string, header http.Header) (string, error) {
	roots := x509.NewCertPool()
	roots.AddCert(r.host.Authority.certificate)
	return r.get(t, config, "", roots, location, header)
}

const publicNPM = "https://registry.npmjs.org/a/-/"

func TestOnlyAnonymousPackageFilesAreShared(t *testing.T) {
	for name, test := range map[string]struct {
		location string
		header   http.Header
		sent     int
	}{
		"a package file":          {publicNPM + "a-1.tgz", nil, 1},
		"a redirect":              {publicNPM + "large-1.tgz", nil, 1},
		"a mirror's file":         {"http://npm.test/open/a/-/a-1.tgz", nil, 1},
		"an index":                {"https://registry.npmjs.org/a", nil, 2},
		"a query":                 {publicNPM + "a-1.tgz?token=1", nil, 2},
		"a private answer":        {publicNPM + "private-1.tgz", nil, 2},
		"an error":                {publicNPM + "missing-1.tgz", nil, 2},
		"the agent's credential":  {publicNPM + "a-1.tgz", http.Header{"Authorization": {"mine"}}, 2},
		"the agent's API key":     {publicNPM + "keyed-1.tgz", http.Header{"X-Key": {"mine"}}, 2},
		"the mirror's credential": {"http://npm.test/closed/a/-/a-1.tgz", nil, 2},
		"beside a mirror":         {"http://npm.test/other/a/-/a-1.tgz", nil, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRegistries(t)
			first, err := r.download(t, Config{}, test.location, test.header)
			check(t, err)
			second, err := r.download(t, Config{}, test.location, test.header)
			check(t, err)
			if sent := r.sent.Take(); len(sent) != test.sent || first == "" || first != second {
				t.Errorf("got %q and %q from the downloads %q, want %d of them", first, second, sent, test.sent)
			}
		})
	}
}

func TestNoHeaderOfASandboxSwaysWhatIsStored(t *testing.T) {
	r := newRegistries(t)
	for _, header := range []http.Header{{"X-Key": {"mine"}}, nil} {
		body, err := r.download(t, Config{}, publicNPM+"a-1.tgz", header)
		check(t, err)
		if body != `a-1.tgz"0"` {
			t.Errorf("got %q", body)
		}
	}
}

func TestTheListsAndThePolicyApplyToStoredFiles(t *testing.T) {
	r := newRegistries(t)
	denied := Config{Lists: []team.Network{{Deny: []string{"registry.npmjs.org", "npm.test"}}}}
	forbidden := Config{Permit: func(context.Context, string) error { return errors.New("no") }}
	for _, location := range []string{publicNPM + "a-1.tgz", "http://npm.test/open/a/-/a-1.tgz"} {
		_, err := r.download(t, Config{}, location, nil)
		check(t, err)
		for _, config := range []Config{denied, forbidden} {
			if body, err := r.download(t, config, location, nil); err == nil {
				t.Errorf("%s was served: %q", location, body)
			}
		}
	}
	_, err := r.download(t, Config{Lists: []team.Network{{Deny: []string{"storage.googleapis.com"}}}}, publicNPM+"large-1.tgz", nil)
	if err == nil || !strings.Contains(err.Error(), "storage.googleapis.com") {
		t.Errorf("a redirect to a denied host: got %v", err)
	}
}

func TestAMirrorsFileThatWasPublishedAgainIsFetchedAgain(t *testing.T) {
	r := newRegistries(t)
	for edition := range int32(2) {
		r.edition.Store(edition)
		body, err := r.download(t, Config{}, "http://npm.test/open/a/-/a-1.tgz", nil)
		check(t, err)
		if want := fmt.Sprintf(`a-1.tgz"%d"`, edition); body != want {
			t.Errorf("got %q, want %q", body, want)
		}
	}
}

func TestAClientWithCertificatesOfItsOwnGetsAPlainTunnel(t *testing.T) {
	r := newRegistries(t)
	for _, agent := range []string{"Java/17.0.2", "Apache-HttpClient/4.5", "git/2.39", "curl/8.1"} {
		if _, err := r.get(t, Config{}, agent, r.host.Roots, publicNPM+"a-1.tgz", nil); err != nil {
			t.Errorf("%s: %v", agent, err)
		}
	}
}

func TestATunnelThatTheProxyAnswersIsPutToThePolicyOnce(t *testing.T) {
	var asked egresstest.Notes
	config := Config{Permit: func(_ context.Context, host string) error {
		asked.Add(host)
		return nil
	}}
	_, err := newRegistries(t).download(t, config, publicNPM+"a-1.tgz", nil)
	check(t, err)
	asked.Expect(t, "registry.npmjs.org")
}
