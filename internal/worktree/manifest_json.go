package worktree

import (
	"bytes"

	"github.com/dispatch/dispatch/internal/core/jsonkeep"
)

// manifestFields is a manifest without its JSON methods.
type manifestFields manifest

// UnmarshalJSON keeps the original JSON if it has fields that this version does not know, as a manifest from a newer host
// may.
func (mf *manifest) UnmarshalJSON(data []byte) error {
	if err := jsonkeep.Unmarshal(data, (*manifestFields)(mf)); err != nil {
		return err
	}
	if jsonkeep.HasUnknown[manifestFields](data) {
		mf.newer = bytes.Clone(data)
	}
	return nil
}

// MarshalJSON writes the unknown fields back, so that they survive into the next save and its archive.
func (mf manifest) MarshalJSON() ([]byte, error) {
	return jsonkeep.MarshalOver(mf.newer, (*manifestFields)(&mf))
}
