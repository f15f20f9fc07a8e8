package tracing

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/version"
)

// newExporter returns the SDK's exporter for the protocol. Its own retries are off, since the next round is one.
func newExporter(ctx context.Context, settings Settings) (sdktrace.SpanExporter, error) {
	// Left to itself, the SDK would reach the usual collector over TLS, where the standard has plain HTTP.
	if settings.protocol == grpcProtocol {
		options := []otlptracegrpc.Option{otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{})}
		if settings.usualCollector {
			options = append(options, otlptracegrpc.WithInsecure())
		}
		return otlptracegrpc.New(ctx, options...)
	}

	options := []otlptracehttp.Option{otlptracehttp.WithRetry(otlptracehttp.RetryConfig{})}
	if settings.usualCollector {
		options = append(options, otlptracehttp.WithInsecure())
	}
	return otlptracehttp.New(ctx, options...)
}

// isPartialSuccess reports whether the collector took a batch, but rejected some of its spans or gave a warning.
// OTLP forbids sending such a batch again. The SDK keeps the type of this error to itself.
func isPartialSuccess(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "traces export: OTLP partial success")
}

// spanContextOf parses a caller's trace context. The result is not valid if there is none, or if it is malformed.
func spanContextOf(parent run.TraceParent) trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": parent.Parent, "tracestate": parent.State}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// spanWriter turns spans into the SDK's own, which adds the resource and applies the standard limits on attributes.
type spanWriter struct {
	tracer trace.Tracer
}

func newSpanWriter(ctx context.Context, host string) (*spanWriter, error) {
	server, err := resource.New(ctx,
		resource.WithAttributes(
			attribute.String("service.name", "dispatch"),
			attribute.String("service.version", version.String()),
			attribute.String("service.instance.id", host),
		),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(),
	)
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES is malformed: write KEY=VALUE,KEY=VALUE (%w)", err)
	}

	// The provider has no processor, so it sends nothing itself. A run was sampled when it was accepted.
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithResource(server),
		sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithIDGenerator(givenIDs{}),
	)
	return &spanWriter{tracer: provider.Tracer("dispatch", trace.WithInstrumentationVersion(version.String()))}, nil
}

// write returns the spans of a traced run, in the form that an exporter takes.
func (w *spanWriter) write(r run.Run, spans []span) ([]sdktrace.ReadOnlySpan, error) {
	traceID, err := trace.TraceIDFromHex(r.TraceID)
	if err != nil {
		return nil, fmt.Errorf("read the run's trace id: %w", err)
	}
	caller := spanContextOf(r.Terms.TraceParent)

	var written []sdktrace.ReadOnlySpan
	for _, s := range spans {
		parent := caller
		if s.parent.IsValid() {
			parent = trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID, SpanID: s.parent, TraceState: caller.TraceState()})
		}
		ctx := trace.ContextWithSpanContext(context.Background(), parent)
		ctx = context.WithValue(ctx, givenIDs{}, givenIDs{trace: traceID, span: s.id})

		_, started := w.tracer.Start(ctx, s.name, trace.WithSpanKind(s.kind), trace.WithTimestamp(s.start), trace.WithAttributes(s.attributes...))
		if s.errorType != "" {
			started.SetAttributes(attribute.String("error.type", s.errorType))
			started.SetStatus(codes.Error, s.errorText)
		}

		// The two times may come from the clocks of different hosts.
		end := s.end
		if end.Before(s.start) {
			end = s.start
		}
		started.End(trace.WithTimestamp(end))
		written = append(written, started.(sdktrace.ReadOnlySpan))
	}
	return written, nil
}

// givenIDs are the ids that the next span is to have. Its zero value is their key in a context, and the SDK's generator of ids.
type givenIDs struct {
	trace trace.TraceID
	span  trace.SpanID
}

// NewIDs implements sdktrace.IDGenerator.
func (givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	ids := ctx.Value(givenIDs{}).(givenIDs)
	return ids.trace, ids.span
}

// NewSpanID implements sdktrace.IDGenerator.
func (givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	return ctx.Value(givenIDs{}).(givenIDs).span
}
