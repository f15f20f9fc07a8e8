package idle

import (
	"slices"
	"testing"
)

func TestMemoryIsReleasedOnceInEachQuietSpell(t *testing.T) {
	const busy, quiet = busyBytes, busyBytes - 1
	var a activity
	var total uint64
	var settled []int
	for check, allocated := range []uint64{busy, quiet, quiet, busy, quiet, quiet, quiet, quiet, quiet, quiet, busy, quiet, quiet, quiet} {
		total += allocated
		if a.hasJustSettled(total) {
			settled = append(settled, check)
		}
	}
	if want := []int{6, 13}; !slices.Equal(settled, want) {
		t.Errorf("released at the checks %v, want %v", settled, want)
	}
}
