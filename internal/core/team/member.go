package team

import (
	"cmp"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Member is a person other than the owner, with a token and workspaces of their own.
type Member struct {
	ID string `json:"id"`
	// Name is how commands and acting user ids refer to them.
	Name     string `json:"name"`
	FullName string `json:"fullName,omitempty"`
	Email    string `json:"email,omitempty"`
	// WorkspaceIDs starts with their default workspace.
	WorkspaceIDs []string `json:"workspaceIds"`
}

// CoAuthor is how commits credit the member, if they have an email address.
func (m Member) CoAuthor() *run.GitIdentity {
	if id := (run.GitIdentity{Name: cmp.Or(m.FullName, m.Name), Email: m.Email}); id.Valid() {
		return &id
	}
	return nil
}
