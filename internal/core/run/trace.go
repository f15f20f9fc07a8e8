package run

// TraceParent is the caller's place in a distributed trace, as the two fields of W3C Trace Context.
// Its JSON is also the form in which Temporal's SDKs put a trace into a workflow's header.
type TraceParent struct {
	Parent string `json:"traceparent,omitempty"`
	State  string `json:"tracestate,omitempty"`
}

// maxTraceFieldBytes is the length up to which W3C Trace Context asks for a tracestate to be passed on.
const maxTraceFieldBytes = 512

// Storable returns the trace parent without a field that is too long or is not text. As the standard asks,
// a caller's malformed trace context is ignored, and never fails its request.
func (p TraceParent) Storable() TraceParent {
	usable := func(field string) bool { return len(field) <= maxTraceFieldBytes && field == Readable(field) }
	if p.Parent == "" || !usable(p.Parent) {
		return TraceParent{}
	}
	if !usable(p.State) {
		p.State = ""
	}
	return p
}
