package e2e

import (
	"net/http/httptest"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// storeAccount starts a model with a script of its own, and stores a credential that leads there.
func (w *world) storeAccount(name string, provider run.Provider, script string) *scripted.Model {
	parsed, err := scripted.Parse([]byte(script))
	w.check(err)
	parsed.Key = providerKey + name
	model := scripted.New(parsed)
	server := httptest.NewServer(model)
	w.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	url := server.URL
	if provider == run.OpenAI {
		url += "/v1"
	}
	w.storeCredential(parsed.Key, name, "--provider", string(provider), "--base-url", url)
	return model
}

func (w *world) storeCredential(secret string, args ...string) {
	w.t.Helper()
	set := w.command("dispatch", append([]string{"credentials", "set"}, args...)...)
	set.Stdin = strings.NewReader(secret)
	w.must(set)
}

// failover has the run's own account hit a rate limit in the middle of the work. The first fallback is the same model on an empty
// account, and the second a model on another API. Its command outlasts the limit, so the run's own model gives the last reply.
func (tr trial) failover() {
	other := run.Model("anthropic/claude-haiku-4-5")
	if tr.agent.model.Provider() == run.Anthropic {
		other = "openai/gpt-5.4"
	}
	empty, spare := tr.agent.name+"-empty", tr.agent.name+"-spare"
	tr.storeAccount(empty, tr.agent.model.Provider(), `scenes: [{steps: [{repeat: 9, faults: [{status: 402, always: true}]}]}]`)
	spareModel := tr.storeAccount(spare, other.Provider(), `scenes: [{when: CASE-failover, steps: [{},
  {thinking: Now me., text: From the spare., shell: "echo spare >> served; sleep 2", usage: {input: 1000, output: 100}}]}]`)

	id := tr.begin("CASE-failover", "--effort=low", "--fallback", empty, "--fallback", spare+":"+string(other))
	started := tr.until(id, "the start", func(l run.Log) bool { return l.PID != 0 })
	l := tr.wait(id)
	events := tr.delivered(l)
	if l.ID != id || l.PID != started.PID || tr.fetched(id, "served") != "own\nspare" || l.Summary != "Back on my own." {
		tr.t.Fatalf("the agent did not go on as it was: %+v\n%s", l, tr.dispatch("events", id))
	}
	moves := withCode(events, run.CodeFailover)
	if len(moves) != 2 || moves[0].Name != string(other) || moves[1].Name != string(tr.agent.model) || len(l.Failovers) != 2 {
		tr.t.Errorf("the failovers are %+v", moves)
	}

	want := map[run.Model]int64{"anthropic/claude-haiku-4-5": 1000 + 500, "openai/gpt-5.4": 2500 + 1500}[other]
	if len(l.ServedBy) != 2 || l.ServedBy[1] != (run.Share{Model: other, Credential: "stored credential " + spare, Calls: 1, CostMicros: want}) ||
		l.ServedBy[0].CostMicros+want != l.CostMicros {
		tr.t.Errorf("the run cost %d, and was served by %+v", l.CostMicros, l.ServedBy)
	}
	tr.mentions("what the spare was asked", string(spareModel.Requests()[0].Body), "CASE-failover", "echo own", "a coding agent run by Dispatch")
	tr.mentions("the last request", string(tr.lastExchange(id).Body), "From the spare.", "echo spare")
	if tr.agent.api != scripted.Gemini { // Its model here is too old to take a level.
		tr.mentions("the last request", string(tr.lastExchange(id).Body), `effort":"low"`)
	}
	tr.mentions("dispatch show", tr.dispatch("show", id), "falling back to "+string(other), "is limiting the rate", "back on "+string(tr.agent.model))
}
