// Package otlptest is a collector of OpenTelemetry traces on loopback, for tests. It serves OTLP's own service over gRPC and HTTP.
package otlptest

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Span is a span as it was received. Its ids are in hex, and its attributes are written as text.
type Span struct {
	TraceID, ID, ParentID string
	TraceState            string
	Name                  string
	Start, End            time.Time
	Attributes, Resource  map[string]string
	Failed                bool
	StatusText            string
	// Authorization is that header of the request which brought the span.
	Authorization string
}

// Collector keeps every span that it accepts, even one that it has already.
type Collector struct {
	collectorpb.UnimplementedTraceServiceServer
	// HTTP and GRPC are the URLs of its two endpoints.
	HTTP, GRPC string

	mu       sync.Mutex
	spans    []Span
	requests int
	answer   Answer
}

// Answer is how a Collector treats requests.
type Answer int

// The answers.
const (
	Accept Answer = iota
	// Unavailable keeps nothing, and asks for another try.
	Unavailable
	// Warn keeps the spans, and reports a partial success.
	Warn
)

// New starts a collector, which ends with the test.
func New(t *testing.T) *Collector {
	t.Helper()
	c := &Collector{}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", c.serveHTTP)
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	c.HTTP = web.URL

	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(port) }()
	t.Cleanup(server.Stop)
	c.GRPC = "http://" + port.Addr().String()
	return c
}

// SetAnswer changes how the next requests are treated.
func (c *Collector) SetAnswer(answer Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answer = answer
}

// Requests counts the requests so far, whatever their answer.
func (c *Collector) Requests() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.requests
}

// Spans returns the spans of one trace whose names start with prefix, in the order in which they started.
func (c *Collector) Spans(traceID, prefix string) []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := slices.DeleteFunc(slices.Clone(c.spans), func(s Span) bool { return s.TraceID != traceID || !strings.HasPrefix(s.Name, prefix) })
	slices.SortStableFunc(found, func(a, b Span) int { return a.Start.Compare(b.Start) })
	return found
}

// Outline writes the spans below a parent as an indented list of their names, each with the type of its error if it failed.
// A span that was received twice is in it twice. An empty parentID stands for the top of the trace.
func (c *Collector) Outline(traceID, parentID string) string {
	var outline strings.Builder
	for _, s := range c.Spans(traceID, "") {
		if s.ParentID != parentID {
			continue
		}
		outline.WriteString(s.Name)
		if s.Failed {
			outline.WriteString(" failed: " + s.Attributes["error.type"])
		}
		outline.WriteString("\n")
		for line := range strings.Lines(c.Outline(traceID, s.ID)) {
			outline.WriteString("  " + line)
		}
	}
	return outline.String()
}

// Export is the gRPC method.
func (c *Collector) Export(ctx context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	return c.receive(request, strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ","))
}

func (c *Collector) serveHTTP(w http.ResponseWriter, r *http.Request) {
	var request collectorpb.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = proto.Unmarshal(body, &request)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}

	response, err := c.receive(&request, r.Header.Get("Authorization"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	encoded, _ := proto.Marshal(response) // It has no field that could fail.
	w.Header().Set("Content-Type", "application/x-protobuf")
	_, _ = w.Write(encoded)
}

func (c *Collector) receive(request *collectorpb.ExportTraceServiceRequest, authorization string) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	if c.answer == Unavailable {
		return nil, status.Error(codes.Unavailable, "the collector is down")
	}

	for _, ofResource := range request.GetResourceSpans() {
		for _, ofScope := range ofResource.GetScopeSpans() {
			for _, received := range ofScope.GetSpans() {
				s := spanOf(received)
				s.Resource = attributesOf(ofResource.GetResource().GetAttributes())
				s.Authorization = authorization
				c.spans = append(c.spans, s)
			}
		}
	}

	response := &collectorpb.ExportTraceServiceResponse{}
	if c.answer == Warn {
		response.PartialSuccess = &collectorpb.ExportTracePartialSuccess{ErrorMessage: "an attribute is deprecated"}
	}
	return response, nil
}

func spanOf(s *tracepb.Span) Span {
	return Span{
		TraceID:    hex.EncodeToString(s.GetTraceId()),
		ID:         hex.EncodeToString(s.GetSpanId()),
		ParentID:   hex.EncodeToString(s.GetParentSpanId()),
		TraceState: s.GetTraceState(),
		Name:       s.GetName(),
		Start:      time.Unix(0, int64(s.GetStartTimeUnixNano())),
		End:        time.Unix(0, int64(s.GetEndTimeUnixNano())),
		Attributes: attributesOf(s.GetAttributes()),
		Failed:     s.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR,
		StatusText: s.GetStatus().GetMessage(),
	}
}

func attributesOf(pairs []*commonpb.KeyValue) map[string]string {
	attributes := map[string]string{}
	for _, pair := range pairs {
		attributes[pair.GetKey()] = textOf(pair.GetValue())
	}
	return attributes
}

func textOf(value *commonpb.AnyValue) string {
	switch value.GetValue().(type) {
	case *commonpb.AnyValue_IntValue:
		return strconv.FormatInt(value.GetIntValue(), 10)
	case *commonpb.AnyValue_BoolValue:
		return strconv.FormatBool(value.GetBoolValue())
	case *commonpb.AnyValue_ArrayValue:
		var items []string
		for _, item := range value.GetArrayValue().GetValues() {
			items = append(items, textOf(item))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	return value.GetStringValue()
}
