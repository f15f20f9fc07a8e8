// Package credential says how a provider is reached, and reads that from an environment.
package credential

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Where a credential came from, as the run log names it.
const (
	FromOverride = "adapter's override"
	FromCaller   = "caller's environment"
	FromStore    = "stored credential"
	FromServer   = "server's environment"
)

// GitHub is the Provider of the forge's credentials, which reach no model.
const GitHub run.Provider = "github"

// Credential is one way to reach a provider.
type Credential struct {
	Provider run.Provider `json:"provider"`
	BaseURL  string       `json:"baseUrl,omitempty"`
	Key      string       `json:"key,omitempty"`
	// Subscription marks a Claude subscription's token, which only Claude Code may use.
	Subscription bool `json:"subscription,omitempty"`
	// Bearer marks a key that goes in the Authorization header, whichever the provider's own is.
	Bearer bool `json:"bearer,omitempty"`

	// The rest is for stored credentials. With an AppID, Key is a GitHub App's private key.
	Name    string   `json:"name,omitempty"`
	Refresh *Refresh `json:"refresh,omitempty"`
	AppID   string   `json:"appId,omitempty"`
}

// Refresh is how to replace an OAuth access token.
type Refresh struct {
	Token     string    `json:"token,omitempty"`
	URL       string    `json:"url"`
	ClientID  string    `json:"clientId,omitempty"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// ID is the same for all runs that share a rate limit, and does not reveal the key.
func (c Credential) ID() string {
	if c.Refresh != nil {
		c.Key = c.Name // which stays when the token is replaced
	}
	sum := sha256.Sum256([]byte(string(c.Provider) + "\n" + c.BaseURL + "\n" + c.Key))
	return fmt.Sprintf("%x", sum[:8])
}

// Public is the credential without its secrets.
func (c Credential) Public() Credential {
	if c.Key = ""; c.Refresh != nil {
		c.Refresh = &Refresh{URL: c.Refresh.URL, ClientID: c.Refresh.ClientID, ExpiresAt: c.Refresh.ExpiresAt}
	}
	if u, err := url.Parse(c.BaseURL); err == nil {
		u.User, u.RawQuery = nil, ""
		c.BaseURL = u.String()
	}
	return c
}

// keyInShellSyntax matches what is left of NAME="key" where no shell has read it.
var keyInShellSyntax = regexp.MustCompile(`^["'“‘]|^(export )?[A-Z_]+_(KEY|TOKEN) ?[=:]`)

// Check refuses a key that no provider could have issued, and a base URL that is none. It quotes neither, since the
// URL may hold a password too.
func (c Credential) Check() error {
	key, baseURL := c.Settings()
	switch {
	case keyInShellSyntax.MatchString(c.Key):
		return run.Invalidf("%s has quotes or a variable's name with the key: give the key alone", key)
	case c.AppID == "" && strings.ContainsFunc(c.Key, func(r rune) bool { return r < ' ' || r > '~' }):
		return run.Invalidf("%s has a line break, or a character that no key has: give the key alone, on one line", key)
	case c.BaseURL != "" && !IsWebURL(c.BaseURL):
		return run.Invalidf("%s is not a URL: start it with https:// or http://, and percent-encode any special characters in its password", baseURL)
	}
	return nil
}

// IsWebURL reports whether text is an http or https URL with a host.
func IsWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
}

// Set is the credentials of one environment.
type Set []Credential

// Plain drops what only a stored credential may have, so that a caller cannot pass one of theirs off as that.
func (s Set) Plain() Set {
	plain := make(Set, len(s))
	for i, c := range s {
		plain[i] = Credential{Provider: c.Provider, BaseURL: c.BaseURL, Key: c.Key, Subscription: c.Subscription, Bearer: c.Bearer}
	}
	return plain
}

// For returns the first credential with which the choice can reach its model.
func (s Set) For(choice run.Choice) (Credential, bool) {
	for _, c := range s {
		if c.Key != "" && c.Provider == choice.Model.Provider() && (!c.Subscription || choice.Adapter == run.Claude) {
			return c, true
		}
	}
	return Credential{}, false
}
