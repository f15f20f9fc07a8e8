package metrics

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/store"
)

// probeTimeout, twice over, stays within Prometheus's default of ten seconds for a scrape.
const probeTimeout = 4 * time.Second

// State is where the gauges are read from. A part that does not answer leaves its gauges out, and fails no scrape.
type State struct {
	DB       *store.Store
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

// backlog reads only what is open, so a scrape costs no more as history grows.
func (s State) backlog(ctx context.Context, g gauges) error {
	runs, runsErr := s.DB.OpenRuns(ctx)
	asked, askedErr := s.DB.PendingApprovals(ctx, "")
	lag, lagErr := s.DB.OutboxLag(ctx)
	if err := cmp.Or(runsErr, askedErr, lagErr); err != nil {
		return err
	}
	var pending int
	var longest time.Duration
	for _, r := range runs {
		if r.Status == run.Pending {
			pending++
			longest = max(longest, min(time.Since(r.CreatedAt), time.Since(r.NotBefore)))
		}
	}
	g.set(open, float64(pending), string(run.Pending))
	g.set(open, float64(len(runs)-pending), string(run.Running))
	g.set(queueAge, longest.Seconds())
	g.set(approvals, float64(len(asked)))
	g.set(outboxLag, lag.Seconds())
	return nil
}
