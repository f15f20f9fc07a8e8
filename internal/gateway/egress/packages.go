package egress

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
)

const maxRedirects = 10

// publicFileHosts serve the files of the public registries, which never change.
var publicFileHosts = []string{"proxy.golang.org", "registry.npmjs.org", "registry.yarnpkg.com", "files.pythonhosted.org", "static.crates.io"}

func publicFileHost(t target) bool { return t.port == 443 && slices.Contains(publicFileHosts, t.host) }

// packageFile matches the path of one version of a package. Indexes and lists of versions change, and do not match.
var packageFile = regexp.MustCompile(`(` + strings.Join([]string{
	`/@v/v\d+\.\d+\.\d+[^/]*\.(zip|mod|info)`,              // Go
	`/-/(@[^/]+/)?[^/]+-\d[^/]*\.tgz`,                      // npm
	`/[^/]+-\d[^/]*\.(whl|tar\.gz|zip)(\.metadata)?`,       // Python
	`/[^/]+-\d[^/]*\.crate|/crates/[^/]+/\d[^/]*/download`, // Cargo
}, "|") + `)$`)

// shareable reports whether a request asks a registry, anonymously, for the whole of a package file.
func (h Host) shareable(r *http.Request, t target) bool {
	if h.Downloads == nil || r.Method != http.MethodGet || r.URL.RawQuery != "" || r.URL.User != nil || !packageFile.MatchString(r.URL.Path) {
		return false
	}
	for _, name := range []string{"Authorization", "Cookie", "Range"} {
		if r.Header.Get(name) != "" {
			return false
		}
	}
	if publicFileHost(t) {
		return r.URL.Scheme == "https"
	}
	return slices.ContainsFunc(h.Mirrors, func(m Mirror) bool {
		return m.target == t && m.URL.Scheme == r.URL.Scheme && strings.HasPrefix(r.URL.Path, strings.TrimSuffix(m.Folder, "/")+"/")
	})
}

// sharingTransport answers requests for package files from the host's store, and fills it. It sees only admitted requests.
type sharingTransport struct {
	*Proxy
	way route
}

func (s sharingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	store := s.config.Host.Downloads
	if !s.config.Host.shareable(r, s.way.target) {
		return s.transport.RoundTrip(r)
	}
	key := r.URL.Scheme + "://" + s.way.address() + r.URL.EscapedPath()
	stored := store.Open(key)
	conditions := http.Header{}
	if stored != nil {
		if conditions = s.conditions(stored.Header); len(conditions) == 0 {
			return storedResponse(r, stored), nil
		}
	}
	response, err := s.fetch(r.Context(), r.URL, conditions)
	if stored != nil {
		if err == nil && response.StatusCode == http.StatusNotModified {
			_ = response.Body.Close()
			return storedResponse(r, stored), nil
		}
		_ = stored.Close()
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		// The client's own headers, such as an API key, may get a better answer. That one is for this client alone.
		_ = response.Body.Close()
		return s.transport.RoundTrip(r)
	}
	if storable(response) {
		response.Body = store.Record(key, downloads.Header{
			ContentType: response.Header.Get("Content-Type"), CacheControl: response.Header.Get("Cache-Control"),
			ETag: response.Header.Get("Etag"), LastModified: response.Header.Get("Last-Modified"),
		}, response.Body)
	}
	return response, nil
}

// conditions returns the headers that ask whether a stored file is current, if it may not be: a mirror may let a version be published again.
func (s sharingTransport) conditions(stored downloads.Header) http.Header {
	switch {
	case publicFileHost(s.way.target) || strings.Contains(stored.CacheControl, "immutable"):
		return nil
	case stored.ETag != "":
		return http.Header{"If-None-Match": {stored.ETag}}
	case stored.LastModified != "":
		return http.Header{"If-Modified-Since": {stored.LastModified}}
	}
	return nil
}

// fetch gets a file with a request of the server's own, so that no header from a sandbox can sway what is stored.
// It follows redirects, and admits each like a request of the run's.
func (s sharingTransport) fetch(ctx context.Context, location *url.URL, conditions http.Header) (*http.Response, error) {
	way := s.way
	for range maxRedirects {
		request, err := http.NewRequestWithContext(context.WithValue(ctx, routeKey{}, way), http.MethodGet, location.String(), nil)
		if err != nil {
			return nil, err
		}
		for name, values := range conditions {
			request.Header[name] = values
		}
		response, err := s.transport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		next, err := response.Location()
		// A redirect that gives up TLS is left to the client.
		if err != nil || response.StatusCode/100 != 3 || next.Scheme != "https" && next.Scheme != location.Scheme {
			return response, nil //nolint:nilerr // The error means that there is no redirect.
		}
		_ = response.Body.Close()
		if way, err = s.admit(ctx, next); err != nil {
			return nil, err
		}
		location = next
	}
	return nil, fmt.Errorf("the registry redirected more than %d times", maxRedirects)
}

// storable leaves out what the registry does not want kept, a login page, and a body that could break off unnoticed.
func storable(response *http.Response) bool {
	control := strings.ToLower(strings.Join(response.Header.Values("Cache-Control"), ","))
	switch {
	case response.StatusCode != http.StatusOK, response.Header.Get("Content-Encoding") != "":
		return false
	case strings.Contains(control, "no-store"), strings.Contains(control, "private"):
		return false
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return false
	}
	return response.ContentLength >= 0 || slices.Contains(response.TransferEncoding, "chunked")
}

func storedResponse(r *http.Request, file *downloads.File) *http.Response {
	header := http.Header{"Content-Length": {strconv.FormatInt(file.Size, 10)}}
	for name, value := range map[string]string{
		"Content-Type": file.Header.ContentType, "Cache-Control": file.Header.CacheControl,
		"Etag": file.Header.ETag, "Last-Modified": file.Header.LastModified,
	} {
		if value != "" {
			header.Set(name, value)
		}
	}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: file, ContentLength: file.Size, Request: r}
}
