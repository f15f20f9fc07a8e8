package team

import (
	"cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Member is a person other than the owner, with a token and workspaces of their own.
type Member struct {
	ID string `json:"id"`
	// Name identifies the member in commands, and may stand for their id in a request's actingUserId.
	Name     string `json:"name"`
	FullName string `json:"fullName,omitempty"`
	Email    string `json:"email,omitempty"`
	// WorkspaceIDs are the workspaces that the member may use. The first is their default.
	WorkspaceIDs []string `json:"workspaceIds"`
}

// CoAuthor returns the identity by which commits credit the member, or nil if they have no usable email address.
func (m Member) CoAuthor() *run.GitIdentity {
	identity := run.GitIdentity{Name: cmp.Or(m.FullName, m.Name), Email: m.Email}
	if !identity.Valid() {
		return nil
	}
	return &identity
}
