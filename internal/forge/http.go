package forge

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// answerTimeout is how long a forge may take to start its answer. Gitea answers a merge or a fork only when it is done.
	answerTimeout = time.Minute
	// requestTimeout covers the download too.
	requestTimeout = 3 * time.Minute
	maxRedirects   = 10
)

// credentialHeaders are the headers in which the forges take a token.
var credentialHeaders = []string{"Authorization", "Private-Token"}

// NewHTTPClient returns a client for Config.HTTP. It has timeouts, makes GET requests conditional,
// takes no credential to another server on a redirect, and repeats no request that changes something.
func NewHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerTimeout
	transport.MaxIdleConnsPerHost = 8
	return &http.Client{
		Transport:     newETagCache(transport, maxCacheBytes),
		CheckRedirect: checkRedirect,
		Timeout:       requestTimeout,
	}
}

// SameOrigin reports whether two addresses have the same scheme, host and port.
func SameOrigin(a, b *url.URL) bool { return origin(a) == origin(b) }

func origin(u *url.URL) string {
	defaultPort := map[string]string{"https": ":443", "http": ":80"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

// checkRedirect lets a download follow a redirect to a storage server, without the token.
func checkRedirect(next *http.Request, previous []*http.Request) error {
	first := previous[0]
	leaves := !SameOrigin(first.URL, next.URL)
	switch {
	case len(previous) >= maxRedirects:
		return errors.New("too many redirects")
	case first.URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("a redirect leads from HTTPS to plain HTTP")
	case next.Method != first.Method || (leaves && first.Method != http.MethodGet):
		// Package http follows most redirects of a POST with a GET, whose success would pass for that of the change.
		return fmt.Errorf("the change was not made, because it was redirected to %s%s: use the repo's present address", origin(next.URL), next.URL.EscapedPath())
	}
	if leaves {
		for _, name := range credentialHeaders {
			next.Header.Del(name)
		}
		next.Header.Del("Referer")
	}
	return nil
}
