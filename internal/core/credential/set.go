package credential

import (
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Set is the credentials of one environment.
type Set []Credential

// Plain returns a copy with only what a caller may bring. So a caller's own credential cannot pose as a stored one,
// or have the server sign in to a cloud.
func (s Set) Plain() Set {
	var plain Set
	for _, c := range s {
		if c.Provider == run.Vertex {
			c.Key = "" // A key file names the address at which the server would sign in.
		}
		if c.Provider == Secret {
			plain = append(plain, Credential{Provider: Secret, Name: c.Name, Key: c.Key, SuppliedBy: c.SuppliedBy})
			continue
		}
		plain = append(plain, Credential{
			Provider:     c.Provider,
			BaseURL:      c.BaseURL,
			Key:          c.Key,
			Subscription: c.Subscription,
			Bearer:       c.Bearer,
			Workspace:    c.Workspace,
			Region:       c.Region,
			SuppliedBy:   c.SuppliedBy,
		})
	}
	return plain
}

// SuppliedBy returns a copy in which each credential is marked as coming from a user.
func (s Set) SuppliedBy(userID string) Set {
	var marked Set
	for _, c := range s {
		c.SuppliedBy = userID
		marked = append(marked, c)
	}
	return marked
}

// Use is what a credential is wanted for.
type Use struct {
	Provider run.Provider
	Adapter  run.Adapter
	// UserID is the user for whom the run acts.
	UserID string
	// Fallback is set if the credential is for one of the run's fallbacks.
	Fallback bool
}

// For returns the first credential that may be used.
func (s Set) For(use Use) (Credential, bool) {
	for _, c := range s {
		if c.Serves(use) {
			return c, true
		}
	}
	return Credential{}, false
}

// Serves reports whether the credential may be used.
func (c Credential) Serves(use Use) bool {
	if c.Provider != use.Provider || (c.Key == "" && !c.Ambient) {
		return false
	}
	if !c.IsSubscription() {
		return true
	}
	// A subscription's terms forbid routing other people's requests through it. A token that was kept for a chain in
	// storage format 1 has no supplier on record. Only its own caller's runs can find it.
	ownToken := c.SuppliedBy == use.UserID || c.SuppliedBy == ""
	suitsAdapter := use.Adapter == run.Claude || !c.Subscription
	return ownToken && suitsAdapter && !use.Fallback
}

// IsSubscription reports whether the key is a Claude subscription's token: it was given as one, or it has the form of one.
func (c Credential) IsSubscription() bool {
	return c.Subscription || strings.HasPrefix(c.Key, "sk-ant-oat")
}

// Secret returns the value of the secret of that name, in any letter case, or "" if the set has none.
func (s Set) Secret(name string) string {
	for _, c := range s {
		if c.Provider == Secret && strings.EqualFold(c.Name, name) {
			return c.Key
		}
	}
	return ""
}
