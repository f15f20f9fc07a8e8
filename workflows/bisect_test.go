package workflows

import (
	"math/bits"
	"testing"
)

func TestHalvingFindsTheFirstFailureInFewProbes(t *testing.T) {
	for count := 1; count <= 40; count++ {
		for want := 0; want <= count; want++ {
			probes := 0
			got, err := firstFailing(count, func(index int) (bool, error) {
				probes++
				return index < want, nil
			})
			if got != want || err != nil || probes > 2+bits.Len(uint(count)) {
				t.Fatalf("of %d, with %d the first to fail: got %d, %v, in %d probes", count, want, got, err, probes)
			}
		}
	}
}
