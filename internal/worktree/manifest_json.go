package worktree

import (
	"bytes"

	"github.com/dispatch/dispatch/internal/core/jsonkeep"
)

// manifestFields is a manifest without its JSON methods.
type manifestFields manifest

// UnmarshalJSON remembers a manifest that has fields of a newer host, as one in a parcel may.
func (mf *manifest) UnmarshalJSON(data []byte) error {
	if err := jsonkeep.Unmarshal(data, (*manifestFields)(mf)); err != nil {
		return err
	}
	if jsonkeep.HasUnknown[manifestFields](data) {
		mf.newer = bytes.Clone(data)
	}
	return nil
}

// MarshalJSON writes those fields back, so that they reach the next save and its parcel.
func (mf manifest) MarshalJSON() ([]byte, error) {
	return jsonkeep.MarshalOver(mf.newer, (*manifestFields)(&mf))
}
