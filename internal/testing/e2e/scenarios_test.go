package e2e

import (
	"bytes"
	"image"
	"image/png"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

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
	tr.traced(l, events)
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
	if leaks := filesHolding(tr.home.Path("spaces/"+l.SpaceID), providerKey); len(leaks) > 0 {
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
	l := tr.wait(tr.begin("/skill:share"))
	tr.mentions("the results", textOf(tr.delivered(l), run.EventToolResult), "The helper is done.")
	if tr.family(l.ID, 3); tr.fetched(l.ID, "help") != "helped\nhelped" || l.SubagentCostMicros == 0 {
		tr.t.Errorf("the subagents' work or cost is missing:\n%s", tr.dispatch("tree", l.ID))
	}
}

// repoWithSetup has each kind of instruction file, a deny rule, a hook and an MCP server.
var repoWithSetup = map[string]string{
	"CLAUDE.md": "RULE-1 @docs/style.md", "docs/style.md": "RULE-2", ".claude/CLAUDE.md": "RULE-3", ".claude/rules/a.md": "RULE-4",
	"AGENTS.md": "RULE-5", "pkg/AGENTS.md": "RULE-6", "secrets.txt": "HIDDEN-TEXT",
	".claude/skills/release/SKILL.md": "---\nname: release\ndescription: SKILL-1\n---\nTag it.",
	".claude/settings.json": `{"permissions": {"deny": ["Read(./secrets.txt)"]}, "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [
		{"type": "command", "command": "if grep -q on-main; then echo Not on main. >&2; exit 2; fi"}]}]}}`,
	".mcp.json": `{"mcpServers": {"everything": {"command": "mcp-server-everything"}}}`,
}

// repoSetup checks that the repo's own set-up and an attached image reach the agent.
func (tr trial) repoSetup() {
	var picture bytes.Buffer
	tr.check(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 30))))
	attached := tr.write(tr.agent.name+"/sketch.png", picture.String())
	l := tr.wait(tr.begin("CASE-setup", "--repo", filepath.Join(tr.dir, "user/setup/app"), "--attach", attached))
	events := tr.delivered(l)
	request := string(tr.lastExchange(l.ID).Body)
	tr.mentions("the request", request, "RULE-1", "RULE-2", "RULE-3", "RULE-4", "RULE-5", "RULE-6", "SKILL-1", "Echo: from afar", "iVBORw0KGgo")
	if strings.Contains(request, "HIDDEN-TEXT") || tr.wrote(l.ID, "on-main") || len(withCode(events, run.CodeMCPCall)) != 1 || len(l.Notices) > 0 {
		tr.t.Errorf("the repo's rules did not hold:\n%s", tr.dispatch("events", l.ID))
	}
}

// rewind replays a run, and forks it from its middle.
func (tr trial) rewind() {
	original := tr.wait(tr.begin("CASE-steps"))
	tr.delivered(original)
	var changed []int
	for _, step := range get[[]run.ToolStep](tr.world, "runs", original.ID, "steps") {
		changed = append(changed, step.FilesChanged)
	}
	if !slices.Equal(changed, []int{1, 0, 2, 1}) {
		tr.t.Errorf("the steps changed %v files", changed)
	}

	asked := len(tr.model.Requests())
	if o := tr.try("replay", original.ID); o.status != 0 || !strings.Contains(o.stdout, "Reproduced: 4 steps") || len(tr.model.Requests()) != asked {
		tr.t.Errorf("the replay made %d requests, and gave %+v", len(tr.model.Requests())-asked, o)
	}

	forked := tr.wait(tr.dispatch("fork", original.ID, "--step", "2", "--detach", "CASE-forked"))
	tr.mentions("what the fork found", textOf(tr.delivered(forked), run.EventToolResult), "one", "no two")
	request := tr.lastExchange(forked.ID)
	if strings.Contains(string(request.Body), "STEP-three") || tr.fetched(original.ID, "one") != "last" || tr.fetched(forked.ID, "one") != "one" {
		tr.t.Errorf("the fork knows of a later step, or its files are not its own")
	}
	tr.mentions("the fork's conversation", string(request.Body), "CASE-steps", "STEP-one")
	if tr.agent.model == sonnet && (len(request.ToolResults) != 3 || request.System != tr.lastExchange(original.ID).System) {
		tr.t.Errorf("the fork has %d results, and its system prompt is\n%s\nand not\n%s", len(request.ToolResults), request.System, tr.lastExchange(original.ID).System)
	}
}
