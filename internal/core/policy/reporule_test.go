package policy

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestAReposRuleTightens(t *testing.T) {
	shell := func(command string) run.Action { return run.Action{Kind: run.ActionShell, Command: command} }
	file := func(kind run.ActionKind, name string) run.Action {
		return run.Action{Kind: kind, Paths: []string{name}}
	}
	for _, c := range []struct {
		rule           string
		denied, spared run.Action
	}{
		{"Read(./secrets.txt)", file(run.ActionRead, "secrets.txt"), file(run.ActionRead, "sub/secrets.txt")},
		{"Read(.env*)", shell("cd sub && cat .env.local"), shell("cat env")},
		{"Edit(/migrations/**)", file(run.ActionWrite, "/work/migrations/1.sql"), file(run.ActionRead, "migrations/1.sql")},
		{"Bash(npm publish:*)", shell("ls && /usr/bin/npm publish"), shell("npm publisher")},
		{"WebFetch(domain:*.test)", run.Action{Kind: run.ActionFetch, Command: "https://A.test/x"}, run.Action{Kind: run.ActionFetch, Command: "https://test.org"}},
		{"mcp__db", run.Action{Kind: run.ActionMCP, Tool: "mcp__db__drop"}, run.Action{Kind: run.ActionMCP, Tool: "mcp__dbx__drop"}},
	} {
		ctx := Context{Dir: "/work", Roots: []string{"/work"}, RepoRules: []RepoRule{{Effect: Deny, Written: c.rule, Root: "/work"}}}
		if denied, spared := Decide(ctx, c.denied).Effect, Decide(ctx, c.spared).Effect; denied != Deny || spared == Deny {
			t.Errorf("%s gives %s and %s", c.rule, denied, spared)
		}
	}
}

func TestAReposRuleNeverLoosens(t *testing.T) {
	ctx := Context{Rules: []Rule{{Scope: ScopeWorkspace, Prefix: "rm", Effect: Deny}}, RepoRules: []RepoRule{{Effect: Prompt, Written: "Bash(rm:*)"}}}
	if got := Decide(ctx, run.Action{Kind: run.ActionShell, Command: "rm x"}).Effect; got != Deny {
		t.Errorf("got %s", got)
	}
}
