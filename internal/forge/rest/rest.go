// Package rest is what the clients of all forges share: sending the token, reading errors, and bounded downloads.
package rest

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/dispatch/dispatch/internal/forge"
)

// maxJSONBytes bounds an answer of an API, which the SDKs read into memory whole.
const maxJSONBytes = 64 << 20

// namePattern matches a login, or one part of a repo's path.
var namePattern = regexp.MustCompile(`^[\w.+-]*[\w+-][\w.+-]*$`)

// IsName reports whether a text can be a login, or one part of a repo's path.
func IsName(text string) bool { return namePattern.MatchString(text) }

// Connection is the way to one forge with one token.
type Connection struct {
	// Forge is the product's name.
	Forge string
	// Web is the forge's web address, with no final slash.
	Web *url.URL
	// HTTP is for the forge's SDK. It adds the token to the requests that go to the forge, and to no others.
	// An error response fails the request with a *forge.Error, so the SDK neither sees it nor tries again.
	HTTP *http.Client
}

// Connect checks a configuration. The token is sent to the web address, and to those in otherOrigins.
func Connect(product string, config forge.Config, otherOrigins ...*url.URL) (*Connection, error) {
	web, err := url.Parse(strings.TrimRight(strings.TrimSpace(config.BaseURL), "/"))
	if err != nil || !isWebAddress(web) {
		return nil, fmt.Errorf("the %s URL must be a web address with no credentials, such as https://code.example.com", product)
	}
	parts := strings.Split(config.Repo, "/")
	if len(parts) < 2 || slices.ContainsFunc(parts, func(part string) bool { return !IsName(part) }) {
		return nil, fmt.Errorf("%q is not the path of a repo, such as acme/app", config.Repo)
	}
	if strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return nil, fmt.Errorf("the %s token holds a space or an odd character: give the token alone", product)
	}

	shared := config.HTTP
	if shared == nil {
		shared = forge.NewHTTPClient()
	}
	next := shared.Transport
	if next == nil {
		next = http.DefaultTransport
	}
	own := *shared
	own.Transport = &transport{next: next, product: product, token: config.Token, origins: append([]*url.URL{web}, otherOrigins...)}
	return &Connection{Forge: product, Web: web, HTTP: &own}, nil
}

func isWebAddress(u *url.URL) bool {
	isWeb := (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != ""
	return isWeb && u.User == nil && u.RawQuery == "" && u.Fragment == ""
}

// SplitRepo returns the two parts of a repo's path, for a forge that has no subgroups.
func SplitRepo(path string) (owner, name string, err error) {
	owner, name, _ = strings.Cut(path, "/")
	if !IsName(owner) || !IsName(name) {
		return "", "", fmt.Errorf("%q is not the path of a repo, such as acme/app", path)
	}
	return owner, name, nil
}

// Locate returns the path of an address below the forge's web address, with no slash at its start.
// It reports false for an address on another server. An address with no host is taken to be on the forge.
func (c *Connection) Locate(address string) (string, bool) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil {
		return "", false
	}
	below, isBelow := strings.CutPrefix(u.Path, c.Web.Path+"/")
	if u.Scheme != "" || u.Host != "" {
		return below, isBelow && forge.SameOrigin(u, c.Web)
	}
	return strings.TrimPrefix(below, "/"), true
}

type transport struct {
	next    http.RoundTripper
	product string
	token   string
	origins []*url.URL
}

// RoundTrip implements http.RoundTripper.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	// The SDKs put names into paths as they are. With "..", a name could reach whatever else the token can.
	if slices.Contains(strings.Split(request.URL.EscapedPath(), "/"), "..") {
		return nil, errors.New(`a name holds "..", which no branch, commit or login can`)
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "dispatch")
	toForge := slices.ContainsFunc(t.origins, func(origin *url.URL) bool { return forge.SameOrigin(origin, request.URL) })
	if toForge && t.token != "" && request.Header.Get("Authorization") == "" {
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: check its URL, the network and HTTPS_PROXY (%w)", t.product, err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		defer response.Body.Close()
		return nil, readError(t.product, t.token, response)
	}
	if strings.Contains(response.Header.Get("Content-Type"), "json") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxJSONBytes)
	}
	return response, nil
}
