package metrics

import (
	"strconv"
	"testing"
)

func TestMadeUpWorkflowTypesMakeBoundedSeries(t *testing.T) {
	const calls = 3 * maxLabelValues
	name := "test_" + strconv.Itoa(len(sdk.counters))
	for i := range calls {
		Temporal{}.WithTags(map[string]string{"workflow_type": strconv.Itoa(i), "unheard_of": strconv.Itoa(i)}).Counter(name).Inc(1)
	}
	families, err := process.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var series, sum float64
	for _, f := range families {
		for _, m := range f.GetMetric() {
			if f.GetName() == name+"_total" {
				series, sum = series+1, sum+m.GetCounter().GetValue()
			}
		}
	}
	if series != maxLabelValues+1 || sum != calls {
		t.Errorf("%v series add up to %v", series, sum)
	}
}
