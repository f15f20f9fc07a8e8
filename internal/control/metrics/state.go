package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/store"
)

// probeTimeout limits each of a scrape's two probes, so that together they stay within Prometheus's default timeout of ten seconds.
const probeTimeout = 4 * time.Second

// State is a Prometheus collector that reads the installation's gauges at each scrape.
// If a dependency does not answer, its gauges are left out and the scrape still succeeds.
type State struct {
	DB *store.Store
	// Temporal checks that Temporal answers.
	Temporal func(context.Context) error
	// Dir is the data folder.
	Dir string
}

var (
	up        = prometheus.NewDesc("dispatch_dependency_up", "Whether the database, or Temporal, answers this host.", []string{"dependency"}, nil)
	open      = prometheus.NewDesc("dispatch_runs_open", "Open runs on all hosts.", []string{"status"}, nil)
	queueAge  = prometheus.NewDesc("dispatch_queue_age_seconds", "How long the oldest pending run has been due.", nil, nil)
	approvals = prometheus.NewDesc("dispatch_approvals_waiting", "Approvals and questions that wait for a human.", nil, nil)
	outboxLag = prometheus.NewDesc("dispatch_outbox_lag_seconds", "Age of the oldest call that Temporal has not yet taken.", nil, nil)
	diskFree  = prometheus.NewDesc("dispatch_disk_free_bytes", "Free space on the filesystem of the data folder.", nil, nil)
	diskSize  = prometheus.NewDesc("dispatch_disk_size_bytes", "Size of the filesystem of the data folder.", nil, nil)
)

// Describe implements prometheus.Collector.
func (State) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{up, open, queueAge, approvals, outboxLag, diskFree, diskSize} {
		out <- desc
	}
}

type gauges chan<- prometheus.Metric

func (g gauges) set(desc *prometheus.Desc, value float64, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// probe sets dispatch_dependency_up by whether ask succeeds in time.
func (g gauges) probe(dependency string, ask func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	if ask(ctx) == nil {
		g.set(up, 1, dependency)
	} else {
		g.set(up, 0, dependency)
	}
}

// Collect implements prometheus.Collector.
func (s State) Collect(out chan<- prometheus.Metric) {
	g := gauges(out)
	g.probe("temporal", s.Temporal)
	g.probe("database", func(ctx context.Context) error { return s.backlog(ctx, g) })
	if free, size, err := disk.Room(s.Dir); err == nil {
		g.set(diskFree, float64(free))
		g.set(diskSize, float64(size))
	}
}

// backlog sets the gauges of unfinished work. It reads only open rows, so a scrape does not get slower as history grows.
func (s State) backlog(ctx context.Context, g gauges) error {
	runs, err := s.DB.OpenRuns(ctx)
	if err != nil {
		return err
	}
	asked, err := s.DB.PendingApprovals(ctx, "")
	if err != nil {
		return err
	}
	lag, err := s.DB.OutboxLag(ctx)
	if err != nil {
		return err
	}
	var pending int
	var longest time.Duration
	for _, r := range runs {
		if r.Status == run.Pending {
			pending++
			// A run is due from its creation, or from NotBefore if that is later.
			dueFor := min(time.Since(r.CreatedAt), time.Since(r.NotBefore))
			longest = max(longest, dueFor)
		}
	}
	g.set(open, float64(pending), string(run.Pending))
	g.set(open, float64(len(runs)-pending), string(run.Running))
	g.set(queueAge, longest.Seconds())
	g.set(approvals, float64(len(asked)))
	g.set(outboxLag, lag.Seconds())
	return nil
}
