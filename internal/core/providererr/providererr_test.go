package providererr

import (
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestClassify(t *testing.T) {
	tests := []struct {
		name   string
		status int
		body   string
		want   Error
	}{
		{"Anthropic, bad key", 401, `{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}`,
			Error{Unauthenticated, 401, "authentication_error", "invalid x-api-key"}},
		{"Anthropic, no credit sent as 400", 400, `{"error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}`,
			Error{NoCredit, 402, "invalid_request_error", "Your credit balance is too low"}},
		{"Anthropic, overloaded in a stream", 0, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`,
			Error{Unavailable, 500, "overloaded_error", "Overloaded"}},
		{"OpenAI, no credit sent as 429", 429, `{"error":{"type":"x","code":"insufficient_quota","message":"m"}}`,
			Error{NoCredit, 402, "insufficient_quota", "m"}},
		{"OpenAI, over a minute's allowance", 429, `{"error":{"code":"rate_limit_exceeded","message":"Request too large for m in o on tokens per min"}}`,
			Error{TooLarge, 413, "rate_limit_exceeded", "Request too large for m in o on tokens per min"}},
		{"a vague code leaves the status alone", 403, `{"error":{"type":"invalid_request_error","message":"m"}}`,
			Error{Forbidden, 403, "invalid_request_error", "m"}},
		{"a vague code counts in a stream", 0, `{"code":"context_length_exceeded","message":"m"}`,
			Error{InvalidRequest, 400, "context_length_exceeded", "m"}},
		{"Gemini, bad key in an array", 400, `[{"error":{"code":400,"status":"INVALID_ARGUMENT","message":"m","details":[{"reason":"API_KEY_INVALID"}]}}]`,
			Error{Unauthenticated, 401, "API_KEY_INVALID", "m"}},
		{"Gemini, rate limit in a stream", 0, `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","message":"m"}}`,
			Error{RateLimited, 429, "RESOURCE_EXHAUSTED", "m"}},
		{"Gemini, no allowance", 429, `{"error":{"message":"Quota exceeded for metric: r, limit: 0"}}`,
			Error{TooLarge, 413, "", "Quota exceeded for metric: r, limit: 0"}},
		{"the error is a string", 404, `{"error":"no such model"}`, Error{NotFound, 404, "", "no such model"}},
		{"the message is a detail", 422, `{"detail":"bad field"}`, Error{InvalidRequest, 422, "", "bad field"}},
		{"not JSON", 502, `Bad Gateway`, Error{Unavailable, 502, "", "Bad Gateway"}},
		{"no body", 408, ``, Error{Unavailable, 408, "", ""}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			got := Classify(test.status, []byte(test.body))
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("Classify (-want +got):\n%s", diff)
			}
			if want := run.FamilyOfStatus(got.Status); got.Kind.Family() != want {
				t.Errorf("the family is %s, want %s", got.Kind.Family(), want)
			}
		})
	}
}

func TestFaultOf(t *testing.T) {
	tests := []struct {
		name   string
		status int
		body   string
		want   Fault
	}{
		{"overflow by message", 400, `{"error":{"message":"prompt is too long: 9 tokens"}}`, ContextOverflow},
		{"overflow by code", 400, `{"error":{"code":"context_length_exceeded","message":"m"}}`, ContextOverflow},
		{"overflow by status", 413, ``, ContextOverflow},
		{"overflow behind OpenRouter", 400, `{"error":{"message":"Provider error","metadata":{"raw":"input is too long"}}}`, ContextOverflow},
		{"overflow in plain text", 400, `exceeds the context size`, ContextOverflow},
		{"filter", 400, `{"error":{"code":"content_filter"}}`, ContentFiltered},
		{"stale thinking", 400, `{"error":{"message":"Invalid signature in thinking block"}}`, StaleThinking},
		{"unknown parameter", 422, `{"message":"unknown field stream_options"}`, BadParameter},
		{"no route at OpenRouter", 404, `{"error":{"message":"No endpoints support image input"}}`, BadImage},
		{"a server's error, whatever it mentions", 500, `{"error":{"message":"context length"}}`, NoFault},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			if got := FaultOf(test.status, []byte(test.body)); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestStatusOfEvent(t *testing.T) {
	for event, want := range map[string]int{
		`{"error":{"code":429}}`:                       http.StatusTooManyRequests,
		`{"error":{"code":"503"}}`:                     http.StatusServiceUnavailable,
		`{"error":{"type":"invalid_request_error"}}`:   http.StatusBadRequest,
		`{"error":{"code":"context_length_exceeded"}}`: http.StatusBadRequest,
		`{"error":{"type":"overloaded_error"}}`:        http.StatusBadGateway,
	} {
		if got := StatusOfEvent([]byte(event)); got != want {
			t.Errorf("%s: got %d, want %d", event, got, want)
		}
	}
}
