package run

import "strings"

// GitIdentity is the author or the committer of a commit.
type GitIdentity struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// String formats the identity as git does.
func (g GitIdentity) String() string { return g.Name + " <" + g.Email + ">" }

// Trailer returns the line that credits the identity in a commit message.
func (g GitIdentity) Trailer() string { return "Co-Authored-By: " + g.String() }

// Valid reports whether git can record the identity.
func (g GitIdentity) Valid() bool {
	if strings.TrimSpace(g.Name) == "" || g.Email == "" {
		return false
	}
	return !strings.ContainsAny(g.Name+g.Email, "<>\r\n\x00")
}
