package tracing

import (
	"context"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
)

// temporalHeader is where the OpenTelemetry interceptors of Temporal's SDKs put the trace context of a workflow that they start.
const temporalHeader = "_tracer-data"

// Propagator carries the trace context in a workflow's header to its activities, one of which accepts the run.
// It makes no span and issues no command, so a history replays the same with and without it.
type Propagator struct{}

type headerKey struct{}

// ExtractToWorkflow keeps the header that a workflow was started with.
func (Propagator) ExtractToWorkflow(ctx workflow.Context, header workflow.HeaderReader) (workflow.Context, error) {
	if payload, found := header.Get(temporalHeader); found {
		return workflow.WithValue(ctx, headerKey{}, payload), nil
	}
	return ctx, nil
}

// InjectFromWorkflow passes that header on unchanged.
func (Propagator) InjectFromWorkflow(ctx workflow.Context, header workflow.HeaderWriter) error {
	if payload, found := ctx.Value(headerKey{}).(*commonpb.Payload); found {
		header.Set(temporalHeader, payload)
	}
	return nil
}

// Extract decodes the header for an activity. One that cannot be read, such as an encrypted one, counts as none:
// an error would fail the activity, and so the run.
func (Propagator) Extract(ctx context.Context, header workflow.HeaderReader) (context.Context, error) {
	var parent run.TraceParent
	payload, found := header.Get(temporalHeader)
	if found && converter.GetDefaultDataConverter().FromPayload(payload, &parent) == nil {
		ctx = runs.WithPipelineTrace(ctx, parent.Storable())
	}
	return ctx, nil
}

// Inject adds nothing to the workflows that the server starts. Their runs have been accepted, with their traces, already.
func (Propagator) Inject(context.Context, workflow.HeaderWriter) error { return nil }
