// Package github is the broker of the server's GitHub credentials. It mints and revokes narrow
// App installation tokens, and opens pull requests.
package github

import (
	"bytes"
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/golang-jwt/jwt/v5"

	"github.com/dispatch/dispatch/internal/platform/keylock"
)

const requestTimeout = 30 * time.Second

// Config names a GitHub and the server's credentials for it. All of it is optional.
type Config struct {
	// BaseURL is the web address: empty for github.com, or that of an Enterprise Server or a ghe.com subdomain.
	BaseURL string
	// AppID is the App's numeric id or its client id, and PrivateKey its PEM file.
	AppID      string
	PrivateKey []byte
	PAT        string
}

// Broker talks to one GitHub. It is safe for concurrent use.
type Broker struct {
	web    url.URL
	api    string
	appID  string
	key    *rsa.PrivateKey
	pat    *Token
	client *http.Client
	pulls  keylock.Locks
}

// New checks a configuration, without any request.
func New(config Config) (*Broker, error) {
	web, err := url.Parse(cmp.Or(strings.TrimSpace(config.BaseURL), "https://github.com"))
	if err != nil || web.Scheme != "https" && web.Scheme != "http" || web.Hostname() == "" ||
		web.User != nil || web.RawQuery != "" || strings.Trim(web.Path, "/") != "" {
		return nil, errors.New("the GitHub URL must be a web address with no path or credentials, such as https://github.example.com")
	}
	b := &Broker{
		web:    url.URL{Scheme: web.Scheme, Host: webHost(web)},
		appID:  clean(config.AppID),
		pat:    &Token{Value: clean(config.PAT)},
		client: &http.Client{Timeout: requestTimeout},
	}
	b.api = b.web.String() + "/api/v3"
	if b.web.Host == "github.com" || strings.HasSuffix(b.web.Host, ".ghe.com") {
		b.web.Scheme, b.api = "https", "https://api."+b.web.Host
	}
	if strings.ContainsFunc(b.pat.Value, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
		return nil, errors.New("the GitHub personal access token holds a space or an odd character: give the token alone")
	}
	if (b.appID == "") != (len(config.PrivateKey) == 0) {
		return nil, errors.New("a GitHub App needs both its id and its private key: give both, or neither")
	}
	if b.appID != "" {
		if b.key, err = jwt.ParseRSAPrivateKeyFromPEM(bytes.TrimLeft(config.PrivateKey, blank)); err != nil {
			return nil, fmt.Errorf("the GitHub App's private key is not an RSA key in PEM form: use the .pem file from the App's settings page (%w)", err)
		}
	}
	return b, nil
}

// blank is what editors and shells leave around a value.
const blank = "\ufeff \t\r\n"

func clean(value string) string { return strings.Trim(value, blank) }

// BaseURL is the web address of this GitHub.
func (b *Broker) BaseURL() string { return b.web.String() }

// HasApp reports whether Mint can work.
func (b *Broker) HasApp() bool { return b.key != nil }

// HasPAT reports whether there is a personal access token.
func (b *Broker) HasPAT() bool { return b.pat.Value != "" }

// PAT returns the personal access token. The caller decides who may use it.
func (b *Broker) PAT() Token { return *b.pat }
