// Package github has the forge.Client for GitHub, and a Broker for the server's credentials. The Broker mints
// and revokes GitHub App installation tokens that are limited to a few repos and permissions.
package github

import (
	"bytes"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/golang-jwt/jwt/v4"
)

// padding is the characters that editors and shells leave around a pasted value: a byte order mark and white space.
const padding = "\ufeff \t\r\n"

// Config names a GitHub server and the credentials for it. Every field is optional.
type Config struct {
	// BaseURL is the web address: empty for github.com, or that of an Enterprise Server or a ghe.com subdomain.
	BaseURL string
	// AppID is the App's numeric id or its client id.
	AppID string
	// PrivateKey is the content of the App's PEM file.
	PrivateKey []byte
	// PAT is a personal access token.
	PAT string
}

// Broker talks to one GitHub server. It is safe for concurrent use.
type Broker struct {
	web   url.URL // where repos are cloned from
	api   string  // the REST API's address, with no final slash
	appID string
	key   *rsa.PrivateKey
	// pat is a pointer so that printing a Broker shows an address. Package fmt does not call the
	// methods of an unexported field, and would print the secret.
	pat *Token
}

// New checks a configuration and returns its Broker. It makes no request.
func New(config Config) (*Broker, error) {
	web, ok := parseWebURL(config.BaseURL)
	if !ok {
		return nil, errors.New("the GitHub URL must be a web address with no path or credentials, such as https://github.example.com")
	}
	b := &Broker{
		web:   web,
		api:   web.String() + "/api/v3",
		appID: strings.Trim(config.AppID, padding),
		pat:   &Token{Value: strings.Trim(config.PAT, padding)},
	}
	// GitHub's own hosting serves the API from a host of its own.
	if web.Host == "github.com" || strings.HasSuffix(web.Host, ".ghe.com") {
		b.web.Scheme = "https"
		b.api = "https://api." + web.Host
	}

	if strings.ContainsFunc(b.pat.Value, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
		return nil, errors.New("the GitHub personal access token holds a space or an odd character: give the token alone")
	}
	hasID, hasKey := b.appID != "", len(config.PrivateKey) > 0
	if hasID != hasKey {
		return nil, errors.New("a GitHub App needs both its id and its private key: give both, or neither")
	}
	if hasKey {
		key, err := jwt.ParseRSAPrivateKeyFromPEM(bytes.TrimLeft(config.PrivateKey, padding))
		if err != nil {
			return nil, fmt.Errorf("the GitHub App's private key is not an RSA key in PEM form: use the .pem file from the App's settings page (%w)", err)
		}
		b.key = key
	}
	return b, nil
}

// parseWebURL reads Config.BaseURL, which may hold only a scheme and a host.
func parseWebURL(address string) (url.URL, bool) {
	address = strings.TrimSpace(address)
	if address == "" {
		address = "https://github.com"
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return url.URL{}, false
	}
	isWeb := (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Hostname() != ""
	hasExtras := parsed.User != nil || parsed.RawQuery != "" || strings.Trim(parsed.Path, "/") != ""
	return url.URL{Scheme: parsed.Scheme, Host: canonicalHost(parsed)}, isWeb && !hasExtras
}

// BaseURL is the web address of this GitHub server.
func (b *Broker) BaseURL() string { return b.web.String() }

// HasApp reports whether a GitHub App is configured, which Mint needs.
func (b *Broker) HasApp() bool { return b.key != nil }

// HasPAT reports whether a personal access token is configured.
func (b *Broker) HasPAT() bool { return b.pat.Value != "" }

// PAT returns the personal access token. The caller decides who may use it.
func (b *Broker) PAT() Token { return *b.pat }
