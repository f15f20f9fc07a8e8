package tracing

import (
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// settingsOf reads variables that are written NAME=VALUE.
func settingsOf(pairs ...string) (Settings, error) {
	env := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return ReadSettings(func(name string) string { return env[name] })
}

const anEndpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:9/base"

func TestSettingsSayWhereTracesGo(t *testing.T) {
	for _, c := range []struct {
		env  []string
		want string
	}{
		{nil, "off"},
		{[]string{"OTEL_SERVICE_NAME=shop", "OTEL_TRACES_SAMPLER=nonsense"}, "off"},
		{[]string{"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=http://127.0.0.1:9"}, "off"},
		{[]string{anEndpoint, "OTEL_SDK_DISABLED=TRUE"}, "off"},
		{[]string{anEndpoint, "OTEL_TRACES_EXPORTER=none"}, "off"},
		{[]string{anEndpoint}, "to http://127.0.0.1:9 over http/protobuf"},
		{[]string{anEndpoint, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://127.0.0.1:8/v1/traces"}, "to https://127.0.0.1:8 over http/protobuf"},
		{[]string{anEndpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc"}, "to http://127.0.0.1:9 over grpc"},
		{[]string{"OTEL_TRACES_EXPORTER=otlp"}, "to http://localhost:4318 over http/protobuf"},
		{[]string{"OTEL_TRACES_EXPORTER=otlp", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"}, "to http://localhost:4317 over grpc"},
	} {
		settings, err := settingsOf(c.env...)
		must(t, err)
		got := "off"
		if settings.On {
			got, _ = (&Service{settings: settings}).Describe()
		}
		if got != c.want {
			t.Errorf("%v: got %q, want %q", c.env, got, c.want)
		}
	}
}

func TestBadSettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	for _, bad := range []string{
		"OTEL_TRACES_EXPORTER=zipkin",
		"OTEL_EXPORTER_OTLP_PROTOCOL=thrift",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=localhost:4317",
		"OTEL_EXPORTER_OTLP_ENDPOINT=https://ada:hush@127.0.0.1",
		"OTEL_EXPORTER_OTLP_HEADERS=Authorization: Bearer hush",
		"OTEL_EXPORTER_OTLP_TRACES_HEADERS=team=a,key=hush%zz",
		"OTEL_TRACES_SAMPLER=xray",
		"OTEL_TRACES_SAMPLER_ARG=10",
		"OTEL_TRACES_SAMPLER_ARG=NaN",
		"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=yes",
		"OTEL_BSP_SCHEDULE_DELAY=5s",
	} {
		settings, err := settingsOf(anEndpoint, "OTEL_TRACES_SAMPLER=traceidratio", bad)
		name, _, _ := strings.Cut(bad, "=")
		if settings.On || err == nil || !strings.Contains(err.Error(), name+" ") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestSampling(t *testing.T) {
	unsampled := run.TraceParent{Parent: "00-" + callerTrace + "-" + callerSpan + "-00"}
	for _, c := range []struct {
		sampler string
		parent  run.TraceParent
		want    string
	}{
		{"", sampledCaller, "the caller's"},
		{"", unsampled, "none"},
		{"", run.TraceParent{}, "a new one"},
		{"", run.TraceParent{Parent: "00-nonsense"}, "a new one"},
		{"always_on", unsampled, "the caller's"},
		{"always_off", sampledCaller, "none"},
		{"parentbased_traceidratio", sampledCaller, "the caller's"},
		{"parentbased_traceidratio", run.TraceParent{}, "none"},
	} {
		settings, err := settingsOf(anEndpoint, "OTEL_TRACES_SAMPLER="+c.sampler, "OTEL_TRACES_SAMPLER_ARG=0")
		must(t, err)
		got := "a new one"
		switch (&Service{settings: settings}).Sample(c.parent) {
		case "":
			got = "none"
		case callerTrace:
			got = "the caller's"
		}
		if got != c.want {
			t.Errorf("%q with %+v: the trace is %s, want %s", c.sampler, c.parent, got, c.want)
		}
	}
}
