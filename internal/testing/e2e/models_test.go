package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/testing/cloudtest"
)

const modelsScript = `scenes:
  - when: CASE-env
    steps: [{shell: "env; cat ~/.aws/* ~/.config/gcloud/* 2>&1", usage: &usage {input: 1000, output: 100}}, {text: Looked., usage: *usage}]
  - when: CASE-spend
    steps: [{shell: "date +%N", repeat: 50, usage: {input: 1000000}}]
  - when: CASE-outage
    steps: [{text: Served., faults: [{status: 529}]}]
`

func (w *world) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	w.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

func TestClouds(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: modelsScript, unstarted: true})
	bedrock, vertex, azure := w.serve(cloudtest.Bedrock(w.model, providerKey)), w.serve(cloudtest.Vertex(w.model, providerKey)), w.serve(cloudtest.Azure(w.model, providerKey))
	w.serverEnv = slices.Concat(w.serverEnv, cloudtest.AWSEnv(), cloudtest.AzureEnv(t, strings.TrimPrefix(agentsPath(t, "claude"), "PATH=")),
		[]string{"GOOGLE_APPLICATION_CREDENTIALS=" + w.write("account.json", cloudtest.ServiceAccount(vertex))})
	w.start()
	withKey := w.in(t)
	w.env = append(slices.Clone(w.env), "ANTHROPIC_API_KEY=")

	w.mentions("a run on a cloud that is not set up", w.try("run", "--model=bedrock/sonnet", "CASE-env").stderr, "dispatch credentials set bedrock --region")
	w.storeCredential("", "bedrock", "--region", cloudtest.AWSRegion, "--base-url", bedrock)
	w.storeCredential("", "vertex", "--project", cloudtest.GoogleProject, "--region", cloudtest.GoogleRegion, "--base-url", vertex)
	w.storeCredential("", "azure", "--base-url", azure)
	w.mentions("the models", w.dispatch("models"), "bedrock/eu.anthropic.claude-sonnet-5-5", "vertex/gemini-3.8-flash", "azure/gpt-5.5")

	for _, c := range []struct {
		flags  []string
		model  run.Model
		micros int64
	}{
		{nil, "bedrock/eu.anthropic.claude-sonnet-5-5", 6600},
		{[]string{"--adapter=claude", "--model=opus"}, "bedrock/eu.anthropic.claude-opus-5-6", 13200},
		{[]string{"--model=vertex/haiku"}, "vertex/claude-haiku-5-5", 300},
		{[]string{"--model=flash"}, "vertex/gemini-3.8-flash", 2250},
		{[]string{"--model=azure/gpt-5.5"}, "azure/gpt-5.5", 16000},
	} {
		l := w.run("CASE-env", c.flags...)
		w.delivered(l)
		if asked := w.lastExchange(l.ID).Model; l.Model != c.model || asked != c.model.Name() || l.CostMicros != c.micros || l.Estimated {
			t.Errorf("with %v, the run used %s, as %s, for %+v", c.flags, l.Model, asked, l.Usage)
		}
	}
	for _, secret := range []string{cloudtest.AWSIdentity.SecretAccessKey, cloudtest.AWSIdentity.SessionToken, cloudtest.GoogleToken, cloudtest.EntraToken, "PRIVATE KEY"} {
		if leaks := slices.Concat(filesHolding(w.home.Path("spaces"), secret), filesHolding(w.home.Path("runs"), secret)); len(leaks) > 0 {
			t.Errorf("%s is in %v", secret, leaks)
		}
	}

	l := withKey.run("CASE-outage", "--model=anthropic/claude-haiku-4-5", "--fallback=bedrock")
	if w.delivered(l); len(l.ServedBy) != 1 || l.ServedBy[0].Model != "bedrock/eu.anthropic.claude-haiku-4-5-20251001-v1:0" {
		t.Errorf("the run was served by %+v", l.ServedBy)
	}
}

func TestModels(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: modelsScript})

	t.Run("a local server is asked what it serves", func(t *testing.T) {
		w := w.in(t)
		mux := http.NewServeMux()
		mux.Handle("/", w.model)
		mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"data":[{"id":"nomic-embed-text"},{"id":"qwen3-coder:30b","max_model_len":32768},
				{"id":"cheap","pricing":{"prompt":"0.000001","completion":"0.000001"}}]}`)
		})
		w.modelURL = w.serve(mux)
		w.env = slices.Concat(w.env, []string{"ANTHROPIC_API_KEY="}, w.keyEnv(run.OpenAI))
		if listed := w.dispatch("models"); !strings.Contains(listed, "openai/qwen3-coder:30b") || !strings.Contains(listed, "32k") || strings.Contains(listed, "embed") {
			t.Errorf("the models are:\n%s", listed)
		}
		o := w.try("run", "--budget=1", "CASE-env")
		w.mentions("the run's notes", o.stderr, "on openai/qwen3-coder:30b, the first that the endpoint lists", "has no known price")
		if requests := w.model.Requests(); o.status != 0 || requests[len(requests)-1].Model != "qwen3-coder:30b" {
			t.Errorf("got %+v", o)
		}
		w.mentions("a detached run", w.try("run", "-d", "--model=openai/unheard-of", "--budget=1", "CASE-env").stderr, "openai/unheard-of has no known price")
		if l := w.run("CASE-outage", "--model=gpt", "--fallback=openai/cheap"); len(l.ServedBy) != 1 || l.ServedBy[0].Model != "openai/cheap" || l.CostMicros != l.Input+l.Usage.Output {
			t.Errorf("a fallback with a listed price was billed %+v: %+v", l.Usage, l.ServedBy)
		}
	})

	t.Run("the harness speaks Gemini", func(t *testing.T) {
		w := w.in(t)
		w.env = slices.Concat(w.env, []string{"ANTHROPIC_API_KEY="}, w.keyEnv(run.Gemini))
		l := w.run("CASE-env", "--effort=max")
		w.delivered(l)
		asked := w.lastExchange(l.ID)
		if l.Model != "gemini/gemini-3.8-flash" || asked.API != scripted.Gemini || !strings.Contains(string(asked.Body), `"thinkingLevel":"HIGH"`) {
			t.Errorf("%s was asked %s", l.Model, asked.Body)
		}
		w.mentions("the warnings", fmt.Sprint(l.Warnings), "has no effort max, so it runs at high")
	})

	t.Run("a workspace has a monthly ceiling", func(t *testing.T) {
		w := w.in(t)
		w.applyTeam(`{name: capped, monthlyBudget: 5, agents: [{name: Dev, model: sonnet, effort: high}, {name: Pal}]}`)
		w.env = append(slices.Clone(w.env), "DISPATCH_WORKSPACE=capped")
		// Each call costs $2, so the third passes the ceiling, and there is no fourth.
		live := w.run("CASE-spend")
		w.expect(live, run.Errored, run.Failed, run.BudgetExceeded)
		next := w.run("CASE-env", "--agent=Pal")
		if live.Input != 3_000_000 || live.Model != "anthropic/claude-sonnet-5-6" || next.ErrorCode != run.CodeMonthlyBudget || next.PID != 0 {
			t.Errorf("the first run used %+v on %s, and the second ended as %+v", live.Usage, live.Model, next)
		}
		w.mentions("the incidents", w.dispatch("incidents"), "The workspace capped has spent $6.00 of $5.00")
		w.mentions("the costs", w.try("costs").stderr, "$6.00 of $5.00")
	})
}
