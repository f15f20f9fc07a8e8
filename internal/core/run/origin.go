package run

import "cmp"

// Owner is the user id of the installation's owner.
const Owner = "owner"

// Origin is what an automatically started run inherits from whatever caused it.
type Origin struct {
	// UserID is the user with whose rights the new run acts.
	UserID   string       `json:"userId"`
	CoAuthor *GitIdentity `json:"coAuthor,omitempty"`
	// KeysOf is the id under which the original caller's provider keys are stored.
	KeysOf string `json:"keysOf,omitempty"`
	// RunID is the run that was the cause, if a run was.
	RunID string `json:"runId,omitempty"`
	// Hops, Root and Ceiling become the new run's fields of the same names.
	Hops    int     `json:"hops,omitempty"`
	Root    string  `json:"root,omitempty"`
	Ceiling Ceiling `json:"ceiling,omitzero"`
}

// Origin returns the origin of the runs that this run causes.
func (r Run) Origin() Origin {
	return Origin{
		UserID:   r.ActingUserID,
		CoAuthor: r.Terms.CoAuthor,
		KeysOf:   r.ChainID,
		RunID:    r.ID,
		Hops:     r.Hops + 1,
		Root:     cmp.Or(r.Root, r.ChainID),
		Ceiling:  r.Terms.Ceiling.inherited(),
	}
}

// With returns the origin of a run that a second user has influenced too, for example by editing its ticket.
// If that user is another member, the run acts as that member, without the first user's keys or credit.
// So it has the owner's rights only if both users do.
func (o Origin) With(userID string) Origin {
	if userID == "" || userID == Owner || userID == o.UserID {
		return o
	}
	o.UserID = userID
	o.CoAuthor = nil
	o.KeysOf = ""
	return o
}
