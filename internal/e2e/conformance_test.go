package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/scripted"
	"github.com/dispatch/dispatch/internal/testenv"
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
		yields: true, doubles: true, only: []string{"work", "control"},
	},
	{
		name: "acp-gemini", program: "gemini", flags: []string{"--acp=gemini"}, model: "gemini/gemini-2.5-pro", api: scripted.Gemini,
		yields: true, givesUp: true, only: []string{"work", "control", "crash"},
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

// trial is a contender in its world.
type trial struct {
	*world
	agent contender
}

func TestConformance(t *testing.T) {
	script, err := os.ReadFile("testdata/conformance.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, agent := range contenders {
		t.Run(agent.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{script: string(script), provider: agent.model.Provider(), serverEnv: []string{agentsPath(t, agent.program)}})
			w.repo = w.newRepo("two/app", map[string]string{"README.md": "hello\n", "write.sh": "echo no > README.md\n"})
			w.applyTeam(`network: {deny: ["*"]}`) // so that an agent's own calls home go nowhere, and show as violations
			w.dispatch("policy", "set", "touch", "deny")
			w.dispatch("policy", "set", "mkdir", "prompt")
			chosen := func(name string) bool { return agent.only == nil || slices.Contains(agent.only, name) }
			scenario := func(name string, play func(trial)) {
				if chosen(name) {
					t.Run(name, func(t *testing.T) { play(trial{w.in(t), agent}) })
				}
			}
			// The watchdog's limit runs out while the other scenarios play.
			var silent string
			if chosen("watchdog") {
				silent = trial{w, agent}.begin("CASE-silent", "--silence=10s")
			}
			scenario("work", trial.work)
			scenario("control", trial.control)
			scenario("loop", trial.loop)
			scenario("stop", trial.stop)
			scenario("contract", trial.contract)
			scenario("failure", trial.failure)
			scenario("refusal", trial.refusal)
			scenario("delegate", trial.delegate)
			if chosen("crash") {
				trial{w, agent}.crash()
			}
			scenario("watchdog", func(tr trial) { tr.expect(tr.wait(silent), run.Errored, run.Stalled, run.SilentRun) })
		})
	}
}

func (tr trial) begin(prompt string, flags ...string) string {
	tr.t.Helper()
	return tr.submit(prompt, slices.Concat(tr.agent.flags, []string{"--model", string(tr.agent.model)}, flags)...)
}

// exchanges lists the model's requests that came from a run, or from one that resumed its session.
func (w *world) exchanges(id string) []scripted.Request {
	return slices.DeleteFunc(w.model.Requests(), func(r scripted.Request) bool { return !strings.Contains(string(r.Body), "Run: "+id) })
}

func (w *world) lastExchange(id string) scripted.Request {
	w.t.Helper()
	turns := slices.DeleteFunc(w.exchanges(id), func(r scripted.Request) bool { return r.Side })
	if len(turns) == 0 {
		w.t.Fatalf("run %s never called the model", id)
	}
	return turns[len(turns)-1]
}

// mentions checks that a text holds each of the parts.
func (w *world) mentions(what, text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%s lacks %q:\n%s", what, part, run.Clip(text, 3000))
		}
	}
}

// wrote reports whether a run's worktree has a file.
func (w *world) wrote(id, file string) bool {
	_, err := os.Stat(filepath.Join(w.treeOf(id), file))
	return err == nil
}

func withCode(events []run.Event, code string) []run.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e run.Event) bool { return e.Code != code })
}

// grant waits until a run asks a human about a subject, and says yes.
func (w *world) grant(id, subject string, answer ...string) {
	w.t.Helper()
	w.until(id, "a request about "+subject, func(l run.Log) bool { return l.Liveness == run.Blocked && strings.Contains(l.WaitingFor, subject) })
	w.dispatch(append([]string{"approve", id}, answer...)...)
}

// work covers text, thinking, tool calls, a denial, an approval, the server's tools, cost, and the next run's resume.
func (tr trial) work() {
	id := tr.begin("CASE-work", "--approvals=wait")
	tr.grant(id, "mkdir")
	tr.grant(id, "Which jam", "marmalade")
	l := tr.wait(id)
	events := tr.delivered(l)
	tr.mentions("the thinking", textOf(events, run.EventThinking), "Let me think.")
	tr.mentions("the results", textOf(events, run.EventToolResult), "made", "denie", "CASE-work", "marmalade")
	if text := textOf(events, run.EventText); text != "First a file.The work is done." || l.Summary != "The work is done." {
		tr.t.Errorf("the text is %q, and the summary %q", text, l.Summary)
	}
	if tr.fetched(id, "approved/file") != "granted" || tr.wrote(id, "denied") || len(withCode(events, run.CodeApprovalAsked)) != 2 {
		tr.t.Errorf("the policy did not hold:\n%s", tr.dispatch("events", id))
	}
	if len(l.DeniedActions) != 1 || l.DeniedActions[0].Detail != "touch denied" {
		tr.t.Errorf("the denied actions are %+v", l.DeniedActions)
	}
	if noise := textOf(events, run.EventViolation); noise != "" {
		tr.t.Errorf("the agent's own doings are reported: %s", noise)
	}
	var billed run.Tokens
	for _, r := range tr.exchanges(id) {
		billed.Input, billed.Output, billed.CacheRead = billed.Input+r.Usage.Input, billed.Output+r.Usage.Output, billed.CacheRead+r.Usage.CacheRead
		if r.API != tr.agent.api || r.Key != providerKey {
			tr.t.Errorf("the model was called on %s with the key %q", r.API, r.Key)
		}
	}
	if l.Tokens != billed || l.CostMicros == 0 {
		tr.t.Errorf("the run was billed %+v, and the model counted %+v", l.Usage, billed)
	}
	if leaks := filesHolding(tr.home.Path("spaces"), providerKey); len(leaks) > 0 {
		tr.t.Errorf("the key is in %v", leaks)
	}

	next := tr.wait(tr.begin("CASE-resume", "--space", l.SpaceID))
	resumed := tr.lastExchange(next.ID)
	if text := textOf(tr.delivered(next), run.EventText); text != "I remember." || len(resumed.ToolResults) != 5 {
		tr.t.Errorf("the next run said %q, and knew of the tool results %+v", text, resumed.ToolResults)
	}
	tr.mentions("the resumed conversation", string(resumed.Body), "The work is done.", "a coding agent run by Dispatch")
	if n := strings.Count(strings.Join(resumed.UserTexts, "\n"), "CASE-work"); n != 1 {
		tr.t.Errorf("the resumed session was told of the first task %d times", n)
	}
}

// control pauses a run, resumes it and steers it.
func (tr trial) control() {
	id := tr.begin("CASE-control")
	tr.untilEvent(id, run.EventText, "About")
	tr.dispatch("pause", id)
	tr.model.Release("pause")
	tr.until(id, "the pause", func(l run.Log) bool { return l.Paused })
	if tr.wrote(id, "first") {
		tr.t.Error("a tool ran in the pause")
	}
	tr.dispatch("resume", id)
	tr.untilEvent(id, run.EventText, "pause.About")
	tr.dispatch("steer", id, "CASE-steer")
	if !tr.agent.yields {
		tr.untilEvent(id, run.EventDebug, "CASE-steer")
	}
	tr.model.Release("steer")
	l := tr.wait(id)
	tr.delivered(l)
	for file, want := range map[string]bool{"first": true, "second": !tr.agent.yields, "steered": true, "unsteered": false} {
		if tr.wrote(id, file) != want {
			tr.t.Errorf("the file %s should exist: %t\n%s", file, want, tr.dispatch("events", id))
		}
	}
	last := tr.lastExchange(id)
	tr.mentions("the conversation", string(last.Body), "CASE-control", "About to pause.")
	if n := strings.Count(string(last.Body), "CASE-steer"); n != 1 || len(l.DeniedActions) > 0 {
		tr.t.Errorf("the steer was delivered %d times, with the denials %+v", n, l.DeniedActions)
	}
}

func (tr trial) loop() {
	l := tr.wait(tr.begin("CASE-loop"))
	if steers := withCode(tr.delivered(l), run.CodeDoomLoop); len(steers) != 1 || l.Summary != "I left the loop." {
		tr.t.Errorf("after %d steers the agent said %q", len(steers), l.Summary)
	}
}

func (tr trial) stop() {
	id := tr.begin("CASE-hang")
	tr.until(id, "the tool's start", func(run.Log) bool { return tr.wrote(id, "started") })
	tr.dispatch("stop", id)
	l := tr.wait(id)
	if tr.expect(l, run.Errored, run.Failed, ""); l.StoppedBy != "ada" || tr.fetched(id, "started") != "ran" || l.CostMicros == 0 {
		tr.t.Errorf("the stopped run is %+v", l)
	}
}

// contract covers a read-only mode, and its single nudge both heeded and not.
func (tr trial) contract() {
	l := tr.wait(tr.begin("CASE-plan", "--mode=plan"))
	events := tr.delivered(l)
	tr.mentions("the results", textOf(events, run.EventToolResult), "Read-only file system")
	if l.Plan == nil || l.Plan.Goal != "Tidy up" || len(withCode(events, run.CodeNudge)) != 1 {
		tr.t.Errorf("the plan is %v:\n%s", l.Plan, tr.dispatch("events", l.ID))
	}
	for _, tool := range tr.lastExchange(l.ID).Tools {
		if slices.Contains([]string{"write", "edit", "write_file", "replace"}, strings.ToLower(tool)) {
			tr.t.Errorf("plan mode offers the tool %s", tool)
		}
	}

	l = tr.wait(tr.begin("CASE-noplan", "--mode=plan"))
	if nudges := withCode(tr.expect(l, run.Completed, run.Empty, run.SilentRun), run.CodeNudge); len(nudges) != 1 {
		tr.t.Errorf("the agent was nudged %d times", len(nudges))
	}
	tr.mentions("the summary", l.Summary, "without calling submit_plan")
}

// failure has the provider reject the key. The next run in the space must still know of the task that failed.
func (tr trial) failure() {
	l := tr.wait(tr.begin("CASE-key"))
	if tr.expect(l, run.Errored, run.Failed, run.Unknown); l.Attempt != 0 {
		tr.t.Errorf("a rejected key was tried %d more times", l.Attempt)
	}
	tr.mentions("the summary", l.Summary, "rejected the key")
	next := tr.wait(tr.begin("CASE-resume", "--space", l.SpaceID))
	tr.delivered(next)
	tr.mentions("the next run's conversation", string(tr.lastExchange(next.ID).Body), "CASE-key", "a coding agent run by Dispatch")
}

func (tr trial) refusal() {
	l := tr.wait(tr.begin("CASE-refuse", "--mode=plan"))
	if nudges := withCode(tr.expect(l, run.Completed, run.Blocked, ""), run.CodeNudge); len(nudges) > 0 {
		tr.t.Error("a model that refused was nudged")
	}
}

// delegate calls for a skill, which has the same job given to a subagent twice.
func (tr trial) delegate() {
	tr.dispatch("apply", "-f", tr.write("team.yaml", "skills: [{name: share, description: Share the work., body: CASE-delegate}]"))
	l := tr.wait(tr.begin("/skill:share"))
	tr.mentions("the results", textOf(tr.delivered(l), run.EventToolResult), "The helper is done.")
	if tr.family(l.ID, 3); tr.fetched(l.ID, "help") != "helped\nhelped" || l.SubagentCostMicros == 0 {
		tr.t.Errorf("the subagents' work or cost is missing:\n%s", tr.dispatch("tree", l.ID))
	}
}

// crash kills the server during a tool call, and again during a model's reply.
func (tr trial) crash() {
	id := tr.begin("CASE-crash")
	before := tr.until(id, "the tool's start", func(l run.Log) bool { return l.PID != 0 && tr.wrote(id, "tally") })
	tree := tr.treeOf(id)
	tr.signal(syscall.SIGKILL)
	tr.check(os.WriteFile(filepath.Join(tree, "go-on"), nil, 0o600))
	tr.start()
	tr.untilEvent(id, run.EventText, "Still")
	tr.signal(syscall.SIGKILL)
	tr.model.Release("crash")
	tr.start()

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
	tr.mentions("the results", textOf(events, run.EventToolResult), "survived")
	want := "Still here after it."
	if tr.agent.doubles {
		want = "Still " + want
	}
	if text := textOf(events, run.EventText); text != want {
		tr.t.Errorf("the text is %q, want %q", text, want)
	}
}
