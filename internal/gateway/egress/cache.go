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

	"github.com/dispatch/dispatch/internal/core/netrule"
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
)

const maxRedirects = 10

// publicFileHosts serve the package files of the public registries, which never change once they are published.
var publicFileHosts = []string{"proxy.golang.org", "registry.npmjs.org", "registry.yarnpkg.com", "files.pythonhosted.org", "static.crates.io", "index.crates.io"}

// mavenCentral's files never change either. It is no public file host, because its clients reach it as a mirror, through a stand-in.
const mavenCentral = "repo.maven.apache.org"

func publicFileHost(target netrule.Target) bool {
	return target.Port == 443 && slices.Contains(publicFileHosts, target.Host)
}

// packageFile matches the path of one version of a package. It does not match indexes and version lists, which change.
var packageFile = regexp.MustCompile(`(` + strings.Join([]string{
	`/@v/v\d+\.\d+\.\d+[^/]*\.(zip|mod|info)`,                 // Go
	`/-/(@[^/]+/)?[^/]+-\d[^/]*\.tgz`,                         // npm
	`/[^/]+-\d[^/]*\.(whl|tar\.gz|zip)(\.metadata)?`,          // Python
	`/[^/]+-\d[^/]*\.crate|/crates/[^/]+/\d[^/]*/download`,    // Cargo
	`/\d[^/]*/[^/]+-\d[^/]*\.(jar|pom|module)(\.sha1|\.md5)?`, // Maven
}, "|") + `)$`)

// cacheable reports whether a request anonymously asks a known registry for a whole package file.
// The response to any other request might differ between runs, and must not be shared among them.
func (h Host) cacheable(r *http.Request, target netrule.Target) bool {
	if h.Downloads == nil || r.Method != http.MethodGet || !packageFile.MatchString(r.URL.Path) {
		return false
	}
	if r.URL.RawQuery != "" || r.URL.User != nil || strings.Contains(r.URL.Path, "-SNAPSHOT/") {
		return false
	}
	for _, name := range []string{"Authorization", "Cookie", "Range"} {
		if r.Header.Get(name) != "" {
			return false
		}
	}
	if publicFileHost(target) {
		return r.URL.Scheme == "https"
	}
	return slices.ContainsFunc(h.Mirrors, func(mirror Mirror) bool {
		_, ok := mirror.contains(r.URL, target)
		return ok
	})
}

// cachingTransport serves package files from the host's download cache, and adds those that are missing.
// It passes all other requests through. It is given only requests that have been admitted.
type cachingTransport struct {
	*Proxy
	checked route
}

func (c cachingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	store := c.config.Host.Downloads
	if !c.config.Host.cacheable(r, c.checked.Target) {
		return c.transport.RoundTrip(r)
	}
	key := r.URL.Scheme + "://" + c.checked.Address() + r.URL.EscapedPath()
	stored := store.Open(key)
	var conditions http.Header
	if stored != nil {
		conditions = c.conditions(stored.Header)
		if len(conditions) == 0 {
			return storedResponse(r, stored), nil
		}
	}
	response, err := c.fetch(r.Context(), r.URL, conditions)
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
		// The client's own headers, such as an API key, may get a better response. That one is not cached.
		_ = response.Body.Close()
		return c.transport.RoundTrip(r)
	}
	if storable(response) {
		response.Body = store.Record(key, downloads.Header{
			ContentType:  response.Header.Get("Content-Type"),
			CacheControl: response.Header.Get("Cache-Control"),
			ETag:         response.Header.Get("Etag"),
			LastModified: response.Header.Get("Last-Modified"),
		}, response.Body)
	}
	return response, nil
}

// conditions returns the headers of a conditional request that revalidates a cached file, or nil to use the file
// as it is. A private mirror may allow a version to be published again, so its files are revalidated where possible.
func (c cachingTransport) conditions(stored downloads.Header) http.Header {
	switch {
	case publicFileHost(c.checked.Target), c.checked.Host == mavenCentral, strings.Contains(stored.CacheControl, "immutable"):
		return nil
	case stored.ETag != "":
		return http.Header{"If-None-Match": {stored.ETag}}
	case stored.LastModified != "":
		return http.Header{"If-Modified-Since": {stored.LastModified}}
	}
	return nil
}

// fetch downloads a file with a fresh request, so that no header from a sandbox can poison the cache.
// It follows redirects, and checks each one against the run's rules.
func (c cachingTransport) fetch(ctx context.Context, location *url.URL, conditions http.Header) (*http.Response, error) {
	checked := c.checked
	for range maxRedirects {
		request, err := http.NewRequestWithContext(context.WithValue(ctx, routeKey{}, checked), http.MethodGet, location.String(), nil)
		if err != nil {
			return nil, err
		}
		for name, values := range conditions {
			request.Header[name] = values
		}
		response, err := c.transport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		next := redirectToFollow(response, location)
		if next == nil {
			return response, nil
		}
		_ = response.Body.Close()
		checked, err = c.admit(ctx, next)
		if err != nil {
			return nil, err
		}
		location = next
	}
	return nil, fmt.Errorf("the registry redirected more than %d times", maxRedirects)
}

// redirectToFollow returns where a response redirects to, or nil if it does not.
// A redirect that would give up TLS is not followed either, but left to the client.
func redirectToFollow(response *http.Response, from *url.URL) *url.URL {
	if response.StatusCode/100 != 3 {
		return nil
	}
	next, err := response.Location()
	if err != nil {
		return nil
	}
	if next.Scheme != "https" && next.Scheme != from.Scheme {
		return nil
	}
	return next
}

// storable reports whether a response may be cached. It may not if the registry forbids that, if it is
// HTML and so probably a login page, or if its body has no framing and could be cut short unnoticed.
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

// storedResponse builds the response for a cached file.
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
