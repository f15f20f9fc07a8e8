package tracing

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/net/http/httpguts"
)

// The protocols of OTLP.
const (
	httpProtobuf = "http/protobuf"
	httpJSON     = "http/json"
	grpcProtocol = "grpc"
)

// defaultInterval is the standard's default for OTEL_BSP_SCHEDULE_DELAY.
const defaultInterval = 5 * time.Second

// Settings are what the standard OTEL_ variables ask for. The SDK's exporters read the rest of them, such as headers
// and certificates, by themselves.
type Settings struct {
	// On is false unless the variables ask for traces.
	On bool

	protocol string
	// collector is the scheme and the host of the endpoint. usualCollector is set if no variable has named it.
	collector      string
	usualCollector bool
	sampler        sdktrace.Sampler
	captureContent bool
	// interval is the wait between two rounds of sending.
	interval time.Duration
}

// environment reads a variable.
type environment func(name string) string

// word reads a variable whose value is one of a few words, in any letter case.
func (env environment) word(name string) string { return strings.ToLower(strings.TrimSpace(env(name))) }

// otlpNames returns the two variables of a setting of the exporter: the one for all signals, and then the one for traces, which wins.
func otlpNames(setting string) []string {
	return []string{"OTEL_EXPORTER_OTLP_" + setting, "OTEL_EXPORTER_OTLP_TRACES_" + setting}
}

// ReadSettings reads the variables. It refuses the values that the SDK would replace with a default, since the
// traces would then go elsewhere, or be more, than was meant.
func ReadSettings(getenv func(string) string) (Settings, error) {
	env := environment(getenv)
	on, err := env.asksForTraces()
	if err != nil || !on {
		return Settings{}, err
	}

	s := Settings{On: true}
	if s.protocol, err = env.protocol(); err != nil {
		return Settings{}, err
	}
	if s.collector, err = env.collector(); err != nil {
		return Settings{}, err
	}
	if s.sampler, err = env.sampler(); err != nil {
		return Settings{}, err
	}
	if s.captureContent, err = env.captureContent(); err != nil {
		return Settings{}, err
	}
	if s.interval, err = env.interval(); err != nil {
		return Settings{}, err
	}
	if err := env.checkHeaders(); err != nil {
		return Settings{}, err
	}

	if s.collector == "" {
		s.usualCollector = true
		s.collector = "http://localhost:4318"
		if s.protocol == grpcProtocol {
			s.collector = "http://localhost:4317"
		}
	}
	return s, nil
}

// asksForTraces reports whether an endpoint is named or the OTLP exporter is chosen, and nothing turns traces off.
func (env environment) asksForTraces() (bool, error) {
	if env.word("OTEL_SDK_DISABLED") == "true" {
		return false, nil
	}

	switch exporter := env.word("OTEL_TRACES_EXPORTER"); exporter {
	case "otlp":
		return true, nil
	case "none":
		return false, nil
	case "":
		names := otlpNames("ENDPOINT")
		return env.word(names[0]) != "" || env.word(names[1]) != "", nil
	default:
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER cannot be %q: choose otlp or none", exporter)
	}
}

func (env environment) protocol() (string, error) {
	protocol := httpProtobuf
	for _, name := range otlpNames("PROTOCOL") {
		switch value := env.word(name); value {
		case "":
		case httpProtobuf, httpJSON, grpcProtocol:
			protocol = value
		default:
			return "", fmt.Errorf("%s cannot be %q: choose %s, %s or %s", name, value, httpProtobuf, httpJSON, grpcProtocol)
		}
	}
	return protocol, nil
}

// collector returns the scheme and the host of the endpoint, or "" if none is named. Any other part of the URL may be a secret.
func (env environment) collector() (string, error) {
	var collector string
	for _, name := range otlpNames("ENDPOINT") {
		value := strings.TrimSpace(env(name))
		if value == "" {
			continue
		}
		endpoint, err := url.Parse(value)
		if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") || endpoint.Hostname() == "" {
			return "", fmt.Errorf("%s is not a URL: start it with http:// or https://, as in http://localhost:4318", name)
		}
		if endpoint.User != nil || endpoint.RawQuery != "" {
			return "", fmt.Errorf("%s has a user or a query, which would not be sent: put credentials in OTEL_EXPORTER_OTLP_HEADERS", name)
		}
		collector = endpoint.Scheme + "://" + endpoint.Host
	}
	return collector, nil
}

// checkHeaders refuses a malformed header without quoting it. The SDK would skip it, and write its value to the log.
func (env environment) checkHeaders() error {
	for _, name := range otlpNames("HEADERS") {
		if env.word(name) == "" {
			continue
		}
		for i, header := range strings.Split(env(name), ",") {
			key, encoded, hasValue := strings.Cut(header, "=")
			value, err := url.PathUnescape(strings.TrimSpace(encoded))
			if !hasValue || err != nil || !httpguts.ValidHeaderFieldName(strings.TrimSpace(key)) || !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("entry %d of %s is malformed: write NAME=VALUE,NAME=VALUE, with the values percent-encoded", i+1, name)
			}
		}
	}
	return nil
}

func (env environment) sampler() (sdktrace.Sampler, error) {
	name := cmp.Or(env.word("OTEL_TRACES_SAMPLER"), "parentbased_always_on")
	rootName, parentBased := strings.CutPrefix(name, "parentbased_")

	var root sdktrace.Sampler
	switch rootName {
	case "always_on":
		root = sdktrace.AlwaysSample()
	case "always_off":
		root = sdktrace.NeverSample()
	case "traceidratio":
		argument := cmp.Or(env.word("OTEL_TRACES_SAMPLER_ARG"), "1")
		ratio, err := strconv.ParseFloat(argument, 64)
		inRange := ratio >= 0 && ratio <= 1
		if err != nil || !inRange {
			return nil, fmt.Errorf("OTEL_TRACES_SAMPLER_ARG cannot be %q: choose a number from 0 to 1", argument)
		}
		root = sdktrace.TraceIDRatioBased(ratio)
	default:
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER cannot be %q: choose always_on, always_off or traceidratio, with or without parentbased_ before it", name)
	}

	if parentBased {
		return sdktrace.ParentBased(root), nil
	}
	return root, nil
}

// captureContent reads a variable that some instrumentations take as a boolean, and others as the place for the text.
func (env environment) captureContent() (bool, error) {
	const name = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
	switch value := env.word(name); value {
	case "true", "span_only", "span_and_event":
		return true, nil
	case "", "false", "no_content", "event_only":
		return false, nil
	default:
		return false, fmt.Errorf("%s cannot be %q: choose true or false", name, value)
	}
}

func (env environment) interval() (time.Duration, error) {
	value := env.word("OTEL_BSP_SCHEDULE_DELAY")
	if value == "" {
		return defaultInterval, nil
	}
	millis, err := strconv.ParseInt(value, 10, 32)
	if err != nil || millis < 1 {
		return 0, fmt.Errorf("OTEL_BSP_SCHEDULE_DELAY cannot be %q: give a number of milliseconds, such as 5000", value)
	}
	return time.Duration(millis) * time.Millisecond, nil
}
