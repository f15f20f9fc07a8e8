// Package metrics reports what a server does, as Prometheus metrics and as a log line when a run is accepted, launched or closed.
// No label takes its value from a request, so the number of series is bounded.
package metrics

import (
	"cmp"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Phase is a part of a run's life whose duration is measured.
type Phase string

// These are the measured phases. Startup lasts from acceptance to launch, so it includes Provision and all waiting.
const (
	Startup   Phase = "startup"
	Provision Phase = "provision"
	Agent     Phase = "agent"
	Save      Phase = "save"
)

// durationBuckets are the bounds of every histogram, in seconds. They range from a quick query to a day's work.
var durationBuckets = []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 1800, 7200, 86400}

// These count what this process has done since it started.
var (
	process = prometheus.NewRegistry()

	accepted   = counter("dispatch_runs_accepted_total", "Runs accepted, recoveries and subagents included.").WithLabelValues()
	closed     = counter("dispatch_runs_closed_total", "Runs closed.", "outcome", "family")
	tokens     = counter("dispatch_tokens_total", "Tokens of finished model calls.", "kind")
	spend      = counter("dispatch_spend_dollars_total", "Cost of finished model calls.").WithLabelValues()
	watchdog   = counter("dispatch_watchdog_firings_total", "Runs that the silence watchdog ended.").WithLabelValues()
	reattached = counter("dispatch_reattachments_total", "Agents picked up from an earlier server.").WithLabelValues()
	claims     = counter("dispatch_pool_claims_total", "Worktrees wanted, by whether the pool had one ready.", "hit")
	phases     = promauto.With(process).NewHistogramVec(
		prometheus.HistogramOpts{Name: "dispatch_run_phase_seconds", Help: "Time that runs spent in each phase.", Buckets: durationBuckets}, []string{"phase"})
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(process).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

// init creates every series with the value zero. Prometheus's rate() misses the first increment of a series that appears with it.
func init() {
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, outcome := range []string{"delivered", "undelivered", "stopped"} {
		closed.WithLabelValues(outcome, noFamily)
	}
	closed.WithLabelValues("undelivered", string(run.SilentRun))
	for _, family := range run.Families() {
		closed.WithLabelValues("failed", string(family))
	}
	for _, phase := range []Phase{Startup, Provision, Agent, Save} {
		phases.WithLabelValues(string(phase))
	}
	claims.WithLabelValues("true")
	claims.WithLabelValues("false")
	Spent(run.Usage{})
}

// Handler serves this process's metrics, and the state of the installation at each scrape.
func Handler(state State) http.Handler {
	now := prometheus.NewRegistry()
	now.MustRegister(state)
	return promhttp.HandlerFor(prometheus.Gatherers{process, now}, promhttp.HandlerOpts{})
}

// Accepted reports a run that has been stored.
func Accepted(r run.Log) {
	accepted.Inc()
	slog.Info("run accepted", "run", r.ID, "space", r.SpaceID, "agent", r.AgentName, "wake", r.WakeReason, "attempt", r.Attempt)
}

// Launched reports a run whose agent has started.
func Launched(r run.Log) {
	Startup.observe(r.StartedAt.Sub(r.CreatedAt))
	slog.Info("run launched", "run", r.ID, "adapter", r.Adapter, "model", r.Model, "pid", r.PID)
}

// Reattached reports that this server has picked up an agent that an earlier server started.
func Reattached(runID string) {
	reattached.Inc()
	slog.Info("reattaching", "run", runID)
}

// noFamily is the family label of a run that did not fail.
const noFamily = "none"

// Closed reports a run that has been finalized.
func Closed(r run.Log) {
	family := cmp.Or(string(r.ErrorFamily), noFamily)
	outcome := "undelivered"
	switch {
	case r.Delivered:
		outcome = "delivered"
	case r.Status == run.Errored && r.StoppedBy != "":
		outcome = "stopped"
	case r.Status == run.Errored:
		outcome = "failed"
	}
	closed.WithLabelValues(outcome, family).Inc()
	if r.Liveness == run.Stalled {
		watchdog.Inc()
	}
	if !r.StartedAt.IsZero() {
		Agent.observe(r.EndedAt.Sub(r.StartedAt))
	}
	slog.Info("run closed", "run", r.ID, "outcome", outcome, "family", family, "costMicros", r.CostMicros)
}

// Spent reports a finished model call.
func Spent(u run.Usage) {
	// The counts come from the provider unchecked, and a Prometheus counter panics if it is given a negative one.
	for kind, n := range map[string]int64{"input": u.Input, "output": u.Output, "cache_read": u.CacheRead, "cache_write": u.CacheWrite} {
		tokens.WithLabelValues(kind).Add(float64(max(n, 0)))
	}
	spend.Add(float64(max(u.CostMicros, 0)) / 1e6)
}

// Claimed reports that a run asked the pool for a worktree, and whether one was ready.
func Claimed(hit bool) { claims.WithLabelValues(strconv.FormatBool(hit)).Inc() }

// Time measures a phase, until the returned function is called.
func (p Phase) Time() (stop func()) {
	start := time.Now()
	return func() { p.observe(time.Since(start)) }
}

// observe records a duration. It counts a negative one as zero, which can arise when two hosts' clocks differ.
func (p Phase) observe(d time.Duration) {
	phases.WithLabelValues(string(p)).Observe(max(d, 0).Seconds())
}
