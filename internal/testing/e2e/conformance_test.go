package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/testing/otlptest"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// contender is one real agent, and the fallbacks that docs/adapters.md gives for it.
type contender struct {
	name, program string
	flags         []string
	model         run.Model
	api           scripted.API
	// yields is set when a steer takes the place of the next tool call, and does not follow it.
	yields bool
	// doubles is set when the text of a broken stream stays in the transcript.
	doubles bool
	// givesUp is set when a broken stream ends the attempt, so that a recovery goes on.
	givesUp bool
	// only names the scenarios of an agent that starts too slowly for all of them.
	only []string
}

const sonnet = "anthropic/claude-sonnet-5-5"

var contenders = []contender{
	{name: "harness", model: sonnet, api: scripted.Messages},
	{name: "claude", program: "claude", flags: []string{"--adapter=claude"}, model: sonnet, api: scripted.Messages},
	{name: "acp-claude", program: "claude-agent-acp", flags: []string{"--acp=claude"}, model: sonnet, api: scripted.Messages, yields: true},
	{name: "acp-codex", program: "codex-acp", flags: []string{"--acp=codex"}, model: "openai/gpt-5.5", api: scripted.Responses, yields: true, doubles: true},
	{
		name: "acp-opencode", program: "opencode", flags: []string{"--acp=opencode"}, model: "openai/local", api: scripted.Chat,
		yields: true, doubles: true, only: []string{"work", "control", "failover", "setup"},
	},
	{
		name: "acp-gemini", program: "gemini", flags: []string{"--acp=gemini"}, model: "gemini/gemini-2.5-pro", api: scripted.Gemini,
		yields: true, givesUp: true, only: []string{"work", "control", "crash", "failover", "setup"},
	},
}

// agentsPath is a PATH with the pinned agent CLIs in front, and the Node that was installed for them, if any.
func agentsPath(t *testing.T, program string) string {
	t.Helper()
	bin := filepath.Join(testenv.Root(), ".tools", "agents", "node_modules", ".bin")
	if _, err := os.Stat(filepath.Join(bin, program)); err != nil && program != "" {
		testenv.Missing(t, program)
	}
	return "PATH=" + bin + ":" + filepath.Join(testenv.Root(), ".tools", "node", "bin") + ":" + os.Getenv("PATH")
}

// trial is a contender in the shared world, with a scripted model of its own.
type trial struct {
	*world
	agent contender
}

var scenarios = []struct {
	name string
	play func(trial)
}{
	{"work", trial.work}, {"control", trial.control}, {"loop", trial.loop}, {"stop", trial.stop},
	{"contract", trial.contract}, {"failure", trial.failure}, {"refusal", trial.refusal}, {"delegate", trial.delegate},
	{"limit", trial.limit}, {"failover", trial.failover}, {"setup", trial.repoSetup}, {"rewind", trial.rewind},
}

// TestConformance has every agent play the same scenarios, on one server.
func TestConformance(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverEnv: []string{agentsPath(t, "")}, collector: otlptest.New(t)})
	w.newRepo("setup/app", repoWithSetup)
	w.repo = w.newRepo("two/app", map[string]string{"README.md": "hello\n", "write.sh": "echo no > README.md\n"})
	// With the network closed, an agent's own calls home go nowhere, and show as violations.
	w.applyTeam(`{network: {deny: ["*"]}, skills: [{name: share, description: Share the work., body: CASE-delegate}]}`)
	w.dispatch("policy", "set", "touch", "deny")
	w.dispatch("policy", "set", "mkdir", "prompt")
	var trials []trial
	for _, agent := range contenders {
		trials = append(trials, w.enter(agent))
	}
	// Temporal takes a while to notice a crash, so it comes first and is judged last.
	crashed := w.crashTwice(slices.DeleteFunc(slices.Clone(trials), func(tr trial) bool { return !tr.agent.plays("crash") }))

	for _, tr := range trials {
		t.Run(tr.agent.name, func(t *testing.T) {
			t.Parallel()
			scenario := func(name string, play func(trial)) {
				if tr.agent.plays(name) {
					t.Run(name, func(t *testing.T) { play(trial{tr.in(t), tr.agent}) })
				}
			}
			// The watchdog's limit runs out while the other scenarios play.
			var silent string
			if tr.agent.plays("watchdog") {
				silent = trial{tr.in(t), tr.agent}.begin("CASE-silent", "--silence=5s")
			}
			for _, s := range scenarios {
				scenario(s.name, s.play)
			}
			scenario("watchdog", func(tr trial) { tr.expect(tr.wait(silent), run.Errored, run.Stalled, run.SilentRun) })
			scenario("crash", func(tr trial) { tr.survived(crashed[tr.agent.name]) })
		})
	}
}

func (c contender) plays(scenario string) bool {
	return c.only == nil || slices.Contains(c.only, scenario)
}

func (w *world) enter(agent contender) trial {
	agentsPath(w.t, agent.program)
	text, err := os.ReadFile("testdata/conformance.yaml")
	w.check(err)
	script, err := scripted.Parse(text)
	w.check(err)
	script.Key = providerKey
	own := w.in(w.t)
	own.model, own.provider = scripted.New(script), agent.model.Provider()
	return trial{own.account(), agent}
}

func (tr trial) begin(prompt string, flags ...string) string {
	tr.t.Helper()
	return tr.submit(prompt, slices.Concat(tr.agent.flags, []string{"--model", string(tr.agent.model)}, flags)...)
}

// crashTwice kills the server during each agent's tool call, and again during its model's reply.
// It returns the runs as they stood before, by contender.
func (w *world) crashTwice(trials []trial) map[string]run.Log {
	runs := map[string]run.Log{}
	var trees []string
	for _, tr := range trials {
		id := tr.begin("CASE-crash")
		runs[tr.agent.name] = w.until(id, "the tool's start", func(l run.Log) bool { return l.PID != 0 && w.wrote(id, "tally") })
		trees = append(trees, w.treeOf(id))
	}
	w.signal(syscall.SIGKILL)
	for _, tree := range trees {
		w.check(os.WriteFile(filepath.Join(tree, "go-on"), nil, 0o600))
	}
	w.start()
	for _, l := range runs {
		w.untilEvent(l.ID, run.EventText, "Still")
	}
	w.signal(syscall.SIGKILL)
	for _, tr := range trials {
		tr.model.Release("crash")
	}
	w.start()
	return runs
}

// survived checks how a run went on after crashTwice.
func (tr trial) survived(before run.Log) {
	id := before.ID
	l := tr.wait(id)
	events := tr.delivered(l)
	if tr.agent.givesUp {
		tr.expect(tr.log(id), run.Errored, run.Failed, run.TransientUpstream)
		tr.mentions("the recovery's conversation", strings.Join(tr.lastExchange(l.ID).UserTexts, "\n"), "CASE-crash", "echo once >> tally")
		return
	}
	if l.ID != id || l.PID != before.PID || tr.fetched(id, "tally") != "once" {
		tr.t.Errorf("the agent did not go on as it was: %+v", l)
	}
	tr.mentions("the results", textOf(events, run.EventToolResult), "early", "survived")
	want := "Still here after it."
	if tr.agent.doubles {
		want = "Still " + want
	}
	if text := textOf(events, run.EventText); text != want {
		tr.t.Errorf("the text is %q, want %q", text, want)
	}
}
