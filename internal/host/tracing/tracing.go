// Package tracing sends OpenTelemetry traces of runs to a collector, over OTLP.
//
// No span is kept in memory while a run goes on, since a run outlasts its server. A run is given its trace id when it is
// accepted, and a loop later writes the spans from what has been stored anyway: the run, its events and its model calls.
// Their ids follow from those records. So a run never waits for the collector, and a restart loses no span.
//
// settings.go reads the OTEL_ variables, send.go is the loop, batch.go reads the records, spans.go and content.go describe
// them in the GenAI conventions, and sdk.go hands them to the SDK. temporal.go finds a pipeline's trace.
package tracing

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Config is what a Service needs besides its Settings.
type Config struct {
	DB *store.Store
	// Host is this server's name.
	Host string
	// Fingerprints returns those of the secrets that a space's runs have been given on this host.
	Fingerprints func(spaceID string) (string, error)
}

// Service samples new runs, and sends the spans of those that are traced.
type Service struct {
	config   Config
	settings Settings
	exporter sdktrace.SpanExporter
	writer   *spanWriter

	mu sync.Mutex
	// lastErr is the failure of the last round of sending, if it failed.
	lastErr error
}

// Open returns the service for settings that are On. It makes no connection until there is a span to send.
func Open(ctx context.Context, settings Settings, config Config) (*Service, error) {
	// This is where the SDK reports a variable that only it reads, such as a certificate's file.
	otel.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))

	writer, err := newSpanWriter(ctx, config.Host)
	if err != nil {
		return nil, err
	}
	exporter, err := newExporter(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("prepare to send traces: %w", err)
	}
	return &Service{config: config, settings: settings, exporter: exporter, writer: writer}, nil
}

// Sample returns the id of a new chain's trace: its parent's if that is valid, and otherwise a new one.
// It returns "" if the sampler leaves the chain out.
func (s *Service) Sample(parent run.TraceParent) string {
	caller := spanContextOf(parent)
	traceID := caller.TraceID()
	if !caller.IsValid() {
		rand.Read(traceID[:])
	}

	result := s.settings.sampler.ShouldSample(sdktrace.SamplingParameters{
		ParentContext: trace.ContextWithRemoteSpanContext(context.Background(), caller),
		TraceID:       traceID,
	})
	if result.Decision != sdktrace.RecordAndSample {
		return ""
	}
	return traceID.String()
}

// Describe says where the traces go, or why the last try to send some failed.
func (s *Service) Describe() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastErr != nil {
		return "", fmt.Errorf("%w; the spans wait in the database: start the collector at %s, or correct the OTEL_ variables", s.lastErr, s.settings.collector)
	}

	description := fmt.Sprintf("to %s over %s", s.settings.collector, s.settings.protocol)
	if s.settings.captureContent {
		description += ", with the text of prompts, replies and tool calls"
	}
	return description, nil
}
