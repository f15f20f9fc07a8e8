// Package credential describes the keys and addresses by which a provider is reached, and reads them from an environment.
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

// These name the sources of a credential, as the run log shows them.
const (
	FromOverride = "adapter's override"
	FromCaller   = "caller's environment"
	FromStore    = "stored credential"
	FromServer   = "server's environment"
)

// The Providers of credentials for forges, which are stored like the others but are not used for models. Gitea also stands for Forgejo.
const (
	GitHub run.Provider = "github"
	Gitea  run.Provider = "gitea"
	GitLab run.Provider = "gitlab"
)

// IsForge reports whether the credential is for a code host.
func (c Credential) IsForge() bool {
	return c.Provider == GitHub || c.Provider == Gitea || c.Provider == GitLab
}

// Secret is the Provider of a value for a sandbox or an MCP server. Its Name is that of the variable, and its Key is the value.
const Secret run.Provider = "secret"

// Credential is one way to reach a provider.
type Credential struct {
	Provider run.Provider `json:"provider"`
	BaseURL  string       `json:"baseUrl,omitempty"`
	Key      string       `json:"key,omitempty"`
	// Subscription marks a Claude subscription's token, which only Claude Code may use.
	Subscription bool `json:"subscription,omitempty"`
	// Bearer marks a key that is sent as a bearer token, in place of the provider's usual header.
	Bearer bool `json:"bearer,omitempty"`
	// Workspace is the Anthropic workspace in which a key acts that is not scoped to one.
	Workspace string `json:"anthropicWorkspace,omitempty"`
	// Region is that of Bedrock or Vertex.
	Region string `json:"region,omitempty"`
	// SuppliedBy is the id of the user from whom the credential came. The server sets it, whatever a request says.
	SuppliedBy string `json:"suppliedBy,omitempty"`

	// Only a stored credential has the remaining fields, except that a Secret always has a Name.
	// If AppID is set, Key is a GitHub App's private key.
	Name    string   `json:"name,omitempty"`
	Refresh *Refresh `json:"refresh,omitempty"`
	AppID   string   `json:"appId,omitempty"`
	// Ambient marks a cloud's credential that has no Key. The server signs in with that cloud's usual chain of credentials.
	Ambient bool `json:"ambient,omitempty"`
	// Profile is the AWS profile for that sign-in, if it is not the default one.
	Profile string `json:"profile,omitempty"`
	// Project is the Google Cloud project of Vertex. There, a Key is a service account's key file.
	Project string `json:"project,omitempty"`
}

// Refresh holds what is needed to renew an OAuth access token.
type Refresh struct {
	Token     string    `json:"token,omitempty"`
	URL       string    `json:"url"`
	ClientID  string    `json:"clientId,omitempty"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// ID identifies the credential without revealing its key. Runs whose credentials have the same ID share a rate limit.
func (c Credential) ID() string {
	if c.Refresh != nil {
		c.Key = c.Name // An OAuth token changes when it is renewed, but the name stays.
	}
	text := string(c.Provider) + "\n" + c.BaseURL + "\n" + c.Key
	for _, detail := range []string{c.Workspace, c.Region, c.Project, c.Profile} {
		if detail != "" {
			text += "\n" + detail
		}
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

// Public returns a copy without secrets: without the key, the refresh token, or any credentials in the base URL.
func (c Credential) Public() Credential {
	c.Key = ""
	c.SuppliedBy = ""
	if c.Refresh != nil {
		c.Refresh = &Refresh{URL: c.Refresh.URL, ClientID: c.Refresh.ClientID, ExpiresAt: c.Refresh.ExpiresAt}
	}
	if u, err := url.Parse(c.BaseURL); err == nil {
		u.User = nil
		u.RawQuery = ""
		c.BaseURL = u.String()
	}
	return c
}

// keyInShellSyntax matches a key that was pasted together with its quotes or its variable's name, as in NAME="key".
var keyInShellSyntax = regexp.MustCompile(`^["'“‘]|^(export )?[A-Z_]+_(KEY|TOKEN) ?[=:]`)

// Check returns a *run.InvalidError for a key that no provider could have issued, or a base URL that is not valid.
// The message quotes neither, because the URL may hold a password too.
func (c Credential) Check() error {
	key, baseURL := c.Settings()
	switch {
	case keyInShellSyntax.MatchString(c.Key):
		return run.Invalidf("%s has quotes or a variable's name with the key: give the key alone", key)
	case !c.KeyIsFile() && strings.ContainsFunc(c.Key, func(r rune) bool { return r < ' ' || r > '~' }):
		return run.Invalidf("%s has a line break, or a character that no key has: give the key alone, on one line", key)
	case c.BaseURL != "" && !IsWebURL(c.BaseURL):
		return run.Invalidf("%s is not a URL: start it with https:// or http://, and percent-encode any special characters in its password", baseURL)
	}
	return c.checkLocation()
}

// KeyIsFile reports whether Key holds the text of a key file: a GitHub App's private key, or that of a Google service account.
func (c Credential) KeyIsFile() bool { return c.AppID != "" || c.Provider == run.Vertex }

// IsWebURL reports whether text is an http or https URL with a host.
func IsWebURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	return u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
}
