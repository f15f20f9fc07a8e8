package runs

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
)

// TraceSampler decides whether a new chain is traced. Package tracing implements it.
type TraceSampler interface {
	// Sample returns the id of the chain's trace, or "" if it is not to be traced. parent may be zero.
	Sample(parent run.TraceParent) (traceID string)
}

// sampleTrace gives the first run of a new chain its trace, if it is to have one. A subagent has that of its parent already.
func (s *Service) sampleTrace(r *run.Run) {
	if s.Traces != nil && !r.Subagent() {
		r.TraceID = s.Traces.Sample(r.Terms.TraceParent)
	}
}

type pipelineTraceKey struct{}

// WithPipelineTrace returns the context of an activity whose workflow was started within a trace.
// A run that the activity accepts joins that trace.
func WithPipelineTrace(ctx context.Context, parent run.TraceParent) context.Context {
	return context.WithValue(ctx, pipelineTraceKey{}, parent)
}

// pipelineTrace returns what WithPipelineTrace has put in a context, or the zero value.
func pipelineTrace(ctx context.Context) run.TraceParent {
	parent, _ := ctx.Value(pipelineTraceKey{}).(run.TraceParent)
	return parent
}
