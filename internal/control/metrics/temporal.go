package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.temporal.io/sdk/client"
)

// sdkLabels are the tags of the Temporal SDK that become Prometheus labels. The SDK gives one metric different tags at
// different times, while Prometheus needs a fixed set. So every metric has all of them, and an unused one is left empty.
var sdkLabels = [...]string{"task_queue", "workflow_type", "activity_type", "operation", "worker_type", "poller_type", "status_code", "failure_reason"}

// maxLabelValues limits the number of values of each label, because any Temporal client can invent workflow types.
// Values beyond the limit are reported as "other".
const maxLabelValues = 100

// sdk holds the SDK's metrics by name, and the values that each label has had.
var sdk = struct {
	sync.Mutex
	values     [len(sdkLabels)][]string
	counters   map[string]*prometheus.CounterVec
	gauges     map[string]*prometheus.GaugeVec
	histograms map[string]*prometheus.HistogramVec
}{counters: map[string]*prometheus.CounterVec{}, gauges: map[string]*prometheus.GaugeVec{}, histograms: map[string]*prometheus.HistogramVec{}}

// Temporal is the handler for the Temporal SDK's own metrics. Its zero value is ready.
type Temporal struct{ tags [len(sdkLabels)]string }

// WithTags implements client.MetricsHandler.
func (t Temporal) WithTags(tags map[string]string) client.MetricsHandler {
	sdk.Lock()
	defer sdk.Unlock()
	for i, label := range sdkLabels {
		value, given := tags[label]
		if !given {
			continue
		}
		if !slices.Contains(sdk.values[i], value) {
			if len(sdk.values[i]) < maxLabelValues {
				sdk.values[i] = append(sdk.values[i], value)
			} else {
				value = "other"
			}
		}
		t.tags[i] = value
	}
	return t
}

// family returns the metric vector with this name, and creates it at its first use.
func family[V any](known map[string]*V, name string, create func(promauto.Factory) *V) *V {
	sdk.Lock()
	defer sdk.Unlock()
	if known[name] == nil {
		known[name] = create(promauto.With(process))
	}
	return known[name]
}

const sdkHelp = "See the Temporal SDK's reference of metrics."

// Counter implements client.MetricsHandler.
func (t Temporal) Counter(name string) client.MetricsCounter {
	vector := family(sdk.counters, name, func(f promauto.Factory) *prometheus.CounterVec {
		return f.NewCounterVec(prometheus.CounterOpts{Name: name + "_total", Help: sdkHelp}, sdkLabels[:])
	})
	return sdkCounter{vector.WithLabelValues(t.tags[:]...)}
}

// Gauge implements client.MetricsHandler.
func (t Temporal) Gauge(name string) client.MetricsGauge {
	vector := family(sdk.gauges, name, func(f promauto.Factory) *prometheus.GaugeVec {
		return f.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: sdkHelp}, sdkLabels[:])
	})
	return sdkGauge{vector.WithLabelValues(t.tags[:]...)}
}

// Timer implements client.MetricsHandler.
func (t Temporal) Timer(name string) client.MetricsTimer {
	vector := family(sdk.histograms, name, func(f promauto.Factory) *prometheus.HistogramVec {
		return f.NewHistogramVec(prometheus.HistogramOpts{Name: name + "_seconds", Help: sdkHelp, Buckets: durationBuckets}, sdkLabels[:])
	})
	return sdkTimer{vector.WithLabelValues(t.tags[:]...)}
}

type (
	sdkCounter struct{ prometheus.Counter }
	sdkGauge   struct{ prometheus.Gauge }
	sdkTimer   struct{ prometheus.Observer }
)

func (c sdkCounter) Inc(n int64)          { c.Add(float64(n)) }
func (g sdkGauge) Update(value float64)   { g.Set(value) }
func (t sdkTimer) Record(d time.Duration) { t.Observe(d.Seconds()) }
