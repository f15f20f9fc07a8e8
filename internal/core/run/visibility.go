package run

// VisibleTo reports whether a user of the space's workspace may know of the space and of all that happens in it.
// The empty id stands for any member.
func (s Space) VisibleTo(userID string) bool {
	return !s.Private || userID == Owner || (userID != "" && userID == s.MakerID)
}

// Audience is the user with whose eyes the space's agents see: its maker if it is private, and otherwise the empty id.
// Whatever an agent is told can be read by all who see its space, so it may be told only what all of them may know.
func (s Space) Audience() string {
	if s.Private {
		return s.MakerID
	}
	return ""
}

// MayFlowInto reports whether the space's work and words may be put into another space.
func (s Space) MayFlowInto(other Space) bool { return s.VisibleTo(other.Audience()) }
