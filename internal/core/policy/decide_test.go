package policy_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// TestMain seeds the properties. A -rapid.seed on the command line still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var effects = []policy.Effect{policy.Allow, policy.Prompt, policy.Deny}

func strictness(e policy.Effect) int { return slices.Index(effects, e) }

// parseRules reads rules written "SCOPE EFFECT TARGET; …".
func parseRules(t rapid.TB, text string) []policy.Rule {
	t.Helper()
	var rules []policy.Rule
	for line := range strings.SplitSeq(text, "; ") {
		fields := strings.SplitN(line, " ", 3)
		rule, err := policy.ParseRule(policy.Scope(fields[0]), fields[2], fields[1])
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func TestParseRule(t *testing.T) {
	for target, want := range map[string]string{
		" GITPUSH\r\n": `deny gitPush (space)`, "git   push": `deny "git push" (space)`, `/usr/bin/git "push"`: `deny "git push" (space)`,
		"rm": `deny "rm" (space)`, "./runTests": `deny "./runTests" (space)`, `say "a b" --x=1`: `deny "say 'a b' --x=1" (space)`,
	} {
		if rule, err := policy.ParseRule(policy.ScopeSpace, target, "Deny"); err != nil || rule.String() != want {
			t.Errorf("%q: got %v, %v, want %s", target, rule, err, want)
		}
	}
	for _, bad := range [][4]string{
		{"space", "gitpsuh", "deny", "did you mean gitPush"}, {"space", "git_push", "deny", "did you mean gitPush"},
		{"space", "fileWrite", "deny", "fileWriteOutsideWorktree"}, {"space", " ", "deny", "needs a target"},
		{"space", "a; b", "deny", "one command"}, {"space", "a > b", "deny", "one command"}, {"space", "$X a", "deny", "one command"},
		{"space", "git push:*", "deny", "wildcard"}, {"space", strings.Repeat("a", 2000), "deny", "at most"},
		{"space", "rm", "ask", "allow, prompt or deny"}, {"mode", "rm", "deny", "space, agent or workspace"},
	} {
		_, err := policy.ParseRule(policy.Scope(bad[0]), bad[1], bad[2])
		if invalid := new(run.InvalidError); !errors.As(err, &invalid) || !strings.Contains(err.Error(), bad[3]) {
			t.Errorf("%.20q: got %v, want %q", bad[:3], err, bad[3])
		}
	}
}

func TestDecidingRule(t *testing.T) {
	for _, c := range [][3]string{
		{"workspace deny gitPush; agent allow gitPush", "git push", "allow gitPush (agent)"},
		{"space prompt gitPush; agent deny gitPush", "git push", "prompt gitPush (space)"},
		{"space allow git push; space deny gitPush", "git push", "deny gitPush (space)"},
		{"space allow git push; workspace deny gitPush", "sudo /bin/git -C a push x", `allow "git push" (space)`},
		{"agent allow gitPush; agent deny git push --force", "git push --force", `deny "git push --force" (agent)`},
		{"space deny sudo", "env sudo ls", `deny "sudo" (space)`},
		{"space deny rm -rf", "find . -exec rm -rf {} +", `deny "rm -rf" (space)`},
		{"space deny gh pr view", "gh -R a/b pr view", `deny "gh pr view" (space)`},
		{"space deny ./deploy.sh", "./deploy.sh now", `deny "./deploy.sh" (space)`},
		{"space deny git pus; space deny l", "git push; ls", "prompt gitPush (default)"},
		{"space allow echo", "echo x > /etc/x", "deny fileWriteOutsideWorktree (default)"},
		{"space allow echo", "echo $(git push)", "prompt gitPush (default)"},
		{"space allow bash", "bash -c 'ls; git push'", "prompt gitPush (default)"},
		{"space allow git push", "git push && gh pr create", "prompt prCreate (default)"},
		{"space allow fileDelete", "rm /etc/x", "deny fileWriteOutsideWorktree (default)"},
	} {
		if d := policy.Decide(newContext(false, parseRules(t, c[0])...), shell(c[1])); d.Rule.String() != c[2] || d.Effect != d.Rule.Effect {
			t.Errorf("%q under %q: got %v, want %s", c[1], c[0], d.Rule, c[2])
		}
	}
}

func TestReason(t *testing.T) {
	for want, d := range map[string]policy.Decision{
		`"git push" needs approval under the default rule: prompt gitPush.`:           policy.Decide(newContext(false), shell("ls && git push")),
		`"rm a" is denied under the agent rule: deny "rm".`:                           policy.Decide(newContext(false, parseRules(t, "agent deny rm")...), shell("rm a")),
		`"> a" is denied by the read-only mode, which forbids changing the worktree.`: policy.Decide(newContext(true), shell("ls >a")),
		`This action is denied by the read-only mode, which forbids gitPush.`:         policy.DecideClass(newContext(true), policy.GitPush),
		`This action is allowed under the space rule: allow gitPush.`:                 policy.DecideClass(newContext(false, parseRules(t, "space allow gitPush")...), policy.GitPush),
		`This action is allowed by default, as no rule applies.`:                      policy.Decide(newContext(false), shell("ls")),
	} {
		if d.Reason() != want {
			t.Errorf("got  %s\nwant %s", d.Reason(), want)
		}
	}
}

func TestOtherActions(t *testing.T) {
	write := func(name string) run.Action { return run.Action{Kind: run.ActionWrite, Paths: []string{name}} }
	server := func(tool string) run.Action { return run.Action{Kind: run.ActionServer, Tool: tool} }
	for _, c := range []struct {
		action run.Action
		want   string // the effect, the effect when read-only, and the classes
	}{
		{write("a/x"), "allow deny []"},
		{write("/tmp/space/b/x"), "allow deny []"},
		{write("/tmp/x"), "allow allow []"},
		{write("~/x"), "allow allow []"},
		{write("/etc/x"), "deny deny [fileWriteOutsideWorktree]"},
		{run.Action{Kind: run.ActionWrite}, "allow deny []"},
		{run.Action{Kind: run.ActionWrite, Deletes: []string{"a/.env"}}, "allow deny [fileDelete secretAccess]"},
		{run.Action{Kind: run.ActionRead, Paths: []string{"/etc/x", "a/.env"}}, "allow allow [secretAccess]"},
		{run.Action{Kind: run.ActionFetch}, "allow allow [networkEgress]"},
		{run.Action{Kind: run.ActionOther, Tool: "task"}, "allow allow []"},
		{shell("rm -r */build"), "allow deny [fileDelete]"},
		{shell("find . -delete"), "allow deny [fileDelete]"},
		{server("create_pull_request"), "prompt deny [prCreate]"},
		{server("remember"), "allow allow [workspaceMutation]"},
		{server("task"), "allow allow [processSpawn]"},
		{server("get_messages"), "allow allow []"},
	} {
		ctx := newContext(false)
		ctx.Dir, ctx.Roots = "/tmp/space", []string{"/tmp/space/a", "/tmp/space/b/"}
		d := policy.Decide(ctx, c.action)
		ctx.ReadOnly = true
		if got := fmt.Sprintf("%s %s %v", d.Effect, policy.Decide(ctx, c.action).Effect, d.Classes); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.action, got, c.want)
		}
	}
}

func anyRules(t *rapid.T) []policy.Rule {
	targets := []string{"git", "git push", "gh pr", "rm", "echo", "touch", "npm", "sudo", "ls"}
	for _, class := range policy.Classes() {
		targets = append(targets, string(class))
	}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) policy.Rule {
		scope := rapid.SampledFrom([]string{"space", "agent", "workspace"}).Draw(t, "scope")
		return parseRules(t, fmt.Sprintf("%s %s %s", scope, rapid.SampledFrom(effects).Draw(t, "effect"), rapid.SampledFrom(targets).Draw(t, "target")))[0]
	}), 0, 30).Draw(t, "rules")
}

func anyCommand(t *rapid.T) string {
	commands := slices.Concat(readingCommands, editingCommands)
	for _, class := range policy.Classes() {
		commands = append(commands, commandsByClass[class]...)
	}
	return "( :\n" + rapid.SampledFrom(commands).Draw(t, "command") + "\n)"
}

func TestStrictestPartWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx := newContext(rapid.Bool().Draw(t, "readOnly"), anyRules(t)...)
		a, b := anyCommand(t), anyCommand(t)
		whole := a + rapid.SampledFrom([]string{";", "&&", "||", "|", "\n"}).Draw(t, "operator") + b
		rank := func(command string) int { return strictness(policy.Decide(ctx, shell(command)).Effect) }
		if rank(whole) != max(rank(a), rank(b)) {
			t.Fatalf("the whole is %s, its parts %s and %s", effects[rank(whole)], effects[rank(a)], effects[rank(b)])
		}
	})
}

func TestOrderOfRulesIsIrrelevant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules, action := anyRules(t), shell(anyCommand(t))
		shuffled := rapid.Permutation(rules).Draw(t, "shuffled")
		if a, b := policy.Decide(newContext(false, rules...), action), policy.Decide(newContext(false, shuffled...), action); !reflect.DeepEqual(a, b) {
			t.Fatalf("%+v became %+v", a, b)
		}
	})
}

func TestReadOnlyBeatsEveryRule(t *testing.T) {
	commands := slices.Concat(editingCommands, commandsByClass[policy.GitPush], commandsByClass[policy.PRCreate],
		commandsByClass[policy.PRPublish], commandsByClass[policy.GitCommit], commandsByClass[policy.PackageInstall])
	rapid.Check(t, func(t *rapid.T) {
		d := policy.Decide(newContext(true, anyRules(t)...), shell(rapid.SampledFrom(commands).Draw(t, "command")))
		if d.Effect != policy.Deny || d.Rule.Scope != policy.ScopeMode {
			t.Fatal(d.Reason())
		}
	})
}

func TestRequiredToolIsNeverDenied(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx := newContext(rapid.Bool().Draw(t, "readOnly"), anyRules(t)...)
		ctx.Required = rapid.SampledFrom([]string{"submit_plan", "create_ticket", "create_pull_request", "task"}).Draw(t, "tool")
		if d := policy.Decide(ctx, run.Action{Kind: run.ActionServer, Tool: ctx.Required}); d.Effect != policy.Allow {
			t.Fatal(d.Reason())
		}
	})
}
