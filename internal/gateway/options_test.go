package gateway

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// recorder keeps the requests that it passes on. If refuse is set, it answers those that hold that word with an error about it.
type recorder struct {
	next   http.Handler
	refuse string

	mu      sync.Mutex
	bodies  []string
	headers []http.Header
}

func (s *recorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.bodies = append(s.bodies, string(body))
	s.headers = append(s.headers, r.Header)
	s.mu.Unlock()
	if s.refuse != "" && bytes.Contains(body, []byte(s.refuse)) {
		answering(400, "application/json", `{"error":{"message":"Unknown field: `+s.refuse+`"}}`)(w, r)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.next.ServeHTTP(w, r)
}

func (s *recorder) last() gjson.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return gjson.Parse(s.bodies[len(s.bodies)-1])
}

// withBody replaces pairs of texts in each request's body and path.
func withBody(next http.Handler, pairs ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		replacer := strings.NewReplacer(pairs...)
		r.Body = io.NopCloser(strings.NewReader(replacer.Replace(string(body))))
		r.URL.Path = replacer.Replace(r.URL.Path)
		next.ServeHTTP(w, r)
	})
}

func effort(level run.Effort, levels []run.Effort) func(*Config) {
	return func(c *Config) {
		c.Effort = level
		c.Targets[0].Entry.Efforts = levels
	}
}

func TestEffortIsSetOnEveryAPI(t *testing.T) {
	paths := map[string]string{
		"messages": "output_config.effort", "chat": "reasoning_effort", "responses": "reasoning.effort",
		"gemini": "generationConfig.thinkingConfig.thinkingLevel",
	}
	eachStream(t, func(t *testing.T, w wire) {
		for _, c := range []struct {
			wanted run.Effort
			takes  []run.Effort
			model  string
			want   string
		}{
			{run.EffortLow, nil, "m", "low"},
			{run.EffortMax, []run.Effort{run.EffortLow, run.EffortHigh}, "m", "high"},
			{run.EffortNone, []run.Effort{run.EffortLow, run.EffortHigh}, "m", "low"},
			{run.EffortHigh, []run.Effort{}, "m", ""},
			{run.EffortHigh, nil, "a-side-model", ""},
			{"", nil, "m", ""},
		} {
			server := &recorder{next: playing(scripted.Step{Text: "Hi."})}
			open(t, w.provider, server, effort(c.wanted, c.takes)).ask(w.asking(c.model))
			if got := strings.ToLower(server.last().Get(paths[w.name]).Str); got != c.want {
				t.Errorf("%+v: the provider got %q", c, got)
			}
		}
	})
}

func TestOptionsThatAServerRefusesAreLeftOut(t *testing.T) {
	for _, option := range []string{"stream_options", "reasoning_effort"} {
		server := &recorder{next: playing(scripted.Step{Text: "Hi."}), refuse: option}
		r := open(t, run.OpenAI, server, effort(run.EffortHigh, nil))
		agent := r.talker(wires[1])
		agent.mustNext(t)
		agent.mustNext(t)
		if calls := r.calls(3); calls[2].Failure != nil || calls[2].Usage.CostMicros == 0 {
			t.Errorf("without %s, got the calls %+v", option, calls)
		}
		if told := len(r.notes) == 1; told != (option == "reasoning_effort") {
			t.Errorf("without %s, got the notes %q", option, r.notes)
		}
	}
}

func TestACostThatTheProviderReportsWins(t *testing.T) {
	for cost, want := range map[string]int64{
		`"cost":0.03`: 30_000,
		`"cost":0`:    0,
		`"cost":0.001,"is_byok":true,"cost_details":{"upstream_inference_cost":0.02}`: 21_000,
		`"cost":0.03,"cost_details":{"upstream_inference_cost":0.03}`:                 30_000,
		`"cost":{"total_cost":0.5}`:     500_000,
		`"cost_in_usd_ticks":123450000`: 12_345,
		`"cost":-1`:                     100_000,
		`"cost":1e300`:                  100_000,
	} {
		events := `data: {"choices":[{"delta":{"content":"Hi."},"finish_reason":"stop"}]}` + "\n\n" +
			`data: {"choices":[],"usage":{"prompt_tokens":99990,"completion_tokens":1,` + cost + "}}\n\ndata: [DONE]\n\n"
		r := open(t, run.OpenAI, answering(200, "text/event-stream", events))
		r.ask(wires[1])
		if usage := r.calls(1)[0].Usage; usage.CostMicros != want || usage.Estimated {
			t.Errorf("%s: got %+v, want %d", cost, usage, want)
		}
	}
}

func TestAnAnthropicKeyWithoutAWorkspace(t *testing.T) {
	server := &recorder{next: answering(400, "application/json", `{"error":{"message":"anthropic-workspace-id is required"}}`)}
	r := open(t, run.Anthropic, server, func(c *Config) { c.Targets[0].Upstream.Workspace = "wrkspc_1" })
	r.ask(wires[0])
	if failure := r.calls(1)[0].Failure; !strings.Contains(failure.Message, "ANTHROPIC_WORKSPACE_ID") {
		t.Errorf("got %+v", failure)
	}
	if got := server.headers[0].Get("Anthropic-Workspace-Id"); got != "wrkspc_1" {
		t.Errorf("the header is %q", got)
	}
}
