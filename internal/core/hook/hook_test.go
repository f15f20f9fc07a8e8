package hook

import (
	"fmt"
	"testing"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestAnyAgentsEditMatchesClaudeCodesName(t *testing.T) {
	inputs := ForTool(PreToolUse, "/work", run.Action{Kind: run.ActionWrite, Tool: "apply_patch", Paths: []string{"a.go"}, Deletes: []string{"/work/b.go"}}, nil)
	if len(inputs) != 2 || string(inputs[0].ToolInput) != `{"file_path":"/work/a.go"}` {
		t.Fatalf("got %+v", inputs)
	}
	for matcher, want := range map[string]bool{"": true, "*": true, "Write|Edit": true, "Write, Edit": true, "Ed": false, "Bash": false, "(": false} {
		if Matches(agentsetup.Hook{Event: PreToolUse, Matcher: matcher}, inputs[0]) != want {
			t.Errorf("%q should match: %t", matcher, want)
		}
	}
}

func TestWhatAHooksEndingMeans(t *testing.T) {
	for _, c := range []struct {
		event          string
		status         int
		stdout, stderr string
		want           string
	}{
		{PreToolUse, 0, "chatter", "", "false   0"},
		{PreToolUse, 2, "", "No.", "true No.  0"},
		{PreToolUse, 1, "", "broken", "false   1"},
		{PreToolUse, 0, `{"hookSpecificOutput":{"permissionDecision":"ask","permissionDecisionReason":"Sure?"}}`, "", "true Sure?  0"},
		{PreToolUse, 0, `{"hookSpecificOutput":{"permissionDecision":"allow"}}`, "", "false   0"},
		{Stop, 0, `{"decision":"block","reason":"Test."}`, "", "true Test.  0"},
		{SessionStart, 0, "Hello.", "", "false  Hello. 0"},
	} {
		var o Outcome
		o.Add(agentsetup.Hook{Event: c.event}, c.status, c.stdout, c.stderr)
		if got := fmt.Sprintf("%t %s %s %d", o.Blocked, o.Reason, o.Context, len(o.Failures)); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}
