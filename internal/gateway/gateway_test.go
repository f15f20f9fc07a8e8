package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func TestTheTokenIsRequiredAndNeverForwarded(t *testing.T) {
	for _, place := range []string{"X-Api-Key", "X-Goog-Api-Key", "Authorization", "query"} {
		r := open(t, run.Gemini, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen := fmt.Sprint(r.URL, r.Header)
			if strings.Contains(seen, token) || strings.Contains(seen, "zstd") || r.Header.Get("X-Goog-Api-Key") != realKey {
				t.Errorf("the provider saw %s", seen)
			}
			_, _ = io.WriteString(w, "{}")
		}))
		for offered, want := range map[string]int{token: 200, token + "x": 401, "": 401} {
			request := r.request(http.MethodGet, "/gemini/v1beta/models", "")
			request.Header = http.Header{"Accept-Encoding": {"zstd"}}
			switch place {
			case "query":
				request.URL.RawQuery = "key=" + offered
			case "Authorization":
				request.Header.Set(place, "bearer "+offered)
			default:
				request.Header.Set(place, offered)
			}
			if got := r.do(request); got.status != want {
				t.Errorf("%q in %s: got %+v", offered, place, got)
			}
		}
	}
}

func TestTokensAreSentAsBearers(t *testing.T) {
	for betas, change := range map[string]func(*Config){
		"other":                       func(c *Config) { c.Targets[0].Upstream.Bearer = true },
		"other," + "oauth-2025-04-20": func(c *Config) { c.Targets[0].Upstream.Subscription = true },
	} {
		model := playing(scripted.Step{})
		r := open(t, run.Anthropic, model, change)
		request := r.request(http.MethodPost, wires[0].path, wires[0].body)
		request.Header.Set("Anthropic-Beta", "other")
		must(t, r.do(request).err)
		h := model.Requests()[0].Header
		if h.Get("Authorization") != "Bearer "+realKey || h.Get("X-Api-Key") != "" || h.Get("Anthropic-Beta") != betas {
			t.Errorf("got %v", h)
		}
	}
}

func TestOnlyMeterableInferenceIsServed(t *testing.T) {
	r := open(t, run.OpenAI, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("forwarded %s", r.URL) }))
	for _, c := range []struct {
		method, path, body string
		want               int
	}{
		{"POST", "/openai/v1/files", "{}", 404},
		{"POST", "/openai/v1/batches", "{}", 404},
		{"GET", "/openai/v1/chat/completions", "", 404},
		{"DELETE", "/openai/v1/models/m", "", 404},
		{"GET", "/openai/v1/models/..%2Ffiles", "", 404},
		{"POST", "/chat/completions", "{}", 404},
		{"POST", "/anthropic/v1/messages", wires[0].body, 404},
		{"POST", "/mcp", "{}", 404},
		{"POST", "/openai/v1/responses", `{"model":"m","background":true}`, 400},
		{"POST", "/openai/v1/responses", `{"model":"m","Model":"dear"}`, 400},
		{"POST", "/openai/v1/responses", `{"input":"go"}`, 400},
		{"POST", "/openai/v1/responses", `{"model":"m\u0000"}`, 400},
		{"POST", "/openai/v1/responses", strings.Repeat("[", 1<<20), 400},
		{"POST", "/openai/v1/responses", strings.Repeat(" ", maxBodyBytes+1), 413},
	} {
		if got := r.do(r.request(c.method, c.path, c.body)); got.status != c.want {
			t.Errorf("%s %s %.40s: got %+v", c.method, c.path, c.body, got)
		}
	}
	r.calls(0)
}

func TestCountingTokensIsFree(t *testing.T) {
	for provider, path := range map[run.Provider]string{
		run.Anthropic: "/anthropic/v1/messages/count_tokens", run.Gemini: "/gemini/v1beta/models/m:countTokens",
	} {
		r := open(t, provider, playing(scripted.Step{}))
		got := r.do(r.request(http.MethodPost, path, "{}"))
		if r.calls(0); got.status != http.StatusOK || len(r.steps) != 0 {
			t.Errorf("got %+v after %v", got, r.steps)
		}
	}
}

func TestToolsAreBehindTheToken(t *testing.T) {
	r := open(t, run.OpenAI, http.NotFoundHandler(), func(c *Config) {
		c.Tools = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	})
	request := r.request(http.MethodPost, "/mcp", "")
	with := r.do(request)
	request.Header.Del("Authorization")
	if without := r.do(request); with.status != http.StatusAccepted || without.status != http.StatusUnauthorized {
		t.Errorf("got %+v and %+v", with, without)
	}
}

func TestEchoedCredentialsStayOutside(t *testing.T) {
	for _, c := range []struct {
		status       int
		kind, format string
	}{
		{401, "application/json", `{"error":{"message":"%s"}}`},
		{502, "text/html", `<p>%s</p>`},
		{200, "application/json", `{"error":{"message":"%s"}}`},
		{200, "text/event-stream", "data: {\"type\":\"error\",\"error\":{\"message\":\"%s\"}}\n\n"},
	} {
		r := open(t, run.Anthropic, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name, password, _ := r.BasicAuth()
			if password != "hunter2" {
				t.Errorf("the base URL's password arrived as %q", password)
			}
			key := r.Header.Get("X-Api-Key")
			echo := fmt.Sprint("echo ", key, " ", strings.ReplaceAll(key, "/", `\/`), " ", name, ":", password, " ", r.Header.Get("Authorization"))
			w.Header().Set("X-Echo", echo)
			w.Header().Set("Content-Type", c.kind)
			w.WriteHeader(c.status)
			_, _ = fmt.Fprintf(w, c.format, echo)
		}), func(c *Config) {
			c.Targets[0].Upstream.BaseURL = strings.Replace(c.Targets[0].Upstream.BaseURL, "//", "//alice:hunter2@", 1)
		})
		got, failure := r.ask(wires[0]), r.calls(1)[0].Failure
		seen := fmt.Sprint(got, failure, r.log.String())
		for _, secret := range []string{"0123456789abcdefghij", "alice", "hunter2", "YWxpY2U6aHVudGVyMg"} {
			if strings.Contains(seen, secret) || !strings.Contains(got.body, "echo") {
				t.Errorf("%s is in %s", secret, seen)
			}
		}
	}
}

func TestAStandInKeyDoesNotChangeReplies(t *testing.T) {
	for _, key := range []string{"ollama", "x", ""} {
		steps := []scripted.Step{{Text: "run ollama x", Faults: []scripted.Fault{{Overflow: true}}}}
		r := open(t, run.OpenAI, scripted.New(scripted.Script{Scenes: []scripted.Scene{{Steps: steps}}}), func(c *Config) { c.Targets[0].Upstream.Key = key })
		for _, want := range []string{"context_length_exceeded", "run ollama x"} {
			if got := r.ask(wires[1].unstreamed()); !strings.Contains(got.body, want) {
				t.Errorf("key %q: got %+v", key, got)
			}
		}
	}
}

func TestBadUpstreamsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, u := range []credential.Credential{
		{Provider: "hal"},
		{Provider: run.OpenAI, BaseURL: "alice:hunter2@localhost:11434"},
		{Provider: run.OpenAI, BaseURL: "http://alice:hunter2%@localhost"},
		{Provider: run.OpenAI, Key: "hunter2\nhunter2"},
	} {
		_, err := upstream.New(upstream.Config{Credential: u})
		if _, invalid := errors.AsType[*run.InvalidError](err); !invalid || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", u, err)
		}
	}
}
