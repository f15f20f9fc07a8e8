package store

import "github.com/dispatch/dispatch/internal/core/attempts"

// AttemptSets holds the attempt sets. A set has no subject of its own, since each of its spaces can be shared by itself:
// a user sees those of its runs that they may see.
var AttemptSets = Table[attempts.Set]{"attempt_sets", "attempt set", func(set attempts.Set) columns {
	return columns{id: set.ID, workspaceID: set.WorkspaceID}
}}
