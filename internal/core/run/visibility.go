package run

// VisibleTo reports whether a user of the space's workspace may know of the space and of all that happens in it.
// The empty id stands for any member.
func (s Space) VisibleTo(userID string) bool {
	return !s.Private || userID == Owner || (userID != "" && userID == s.MakerID)
}

// Audience returns the user whose view of the workspace the space's agents get: the maker of a private space, and
// otherwise the empty id, which stands for any member. Whatever an agent is told can be read by everyone who can see
// its space, so it may be told only what all of them may know.
func (s Space) Audience() string {
	if s.Private {
		return s.MakerID
	}
	return ""
}

// MayFlowInto reports whether the space's work and messages may be copied into another space, without revealing them
// to anybody new.
func (s Space) MayFlowInto(other Space) bool { return s.VisibleTo(other.Audience()) }
