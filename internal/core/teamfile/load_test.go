package teamfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

func equal[T any](t interface {
	Helper()
	Fatalf(string, ...any)
}, got, want T,
) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func load(t *testing.T, path, text string) Team {
	t.Helper()
	team, err := Load(disk.Local{}, path, []byte(text), "")
	equal(t, err, nil)
	return team
}

func TestAFileWithNoNameIsForTheChosenWorkspace(t *testing.T) {
	for text, want := range map[string]string{"brief: Hello.": "shop", "name: docs": "docs"} {
		team, err := Load(disk.Local{}, "team.yaml", []byte(text), "shop")
		equal(t, err, nil)
		equal(t, team[0].Name, want)
	}
}

func TestExampleHoweverItIsSaved(t *testing.T) {
	const path = "../../../examples/team/team.yaml"
	data, err := os.ReadFile(path)
	equal(t, err, nil)
	text := string(data)
	want := load(t, path, text)
	equal(t, want[0].Name, "default")
	equal(t, namesOf(want[0].Agents, agentName), []string{"Lead", "Dev", "Reviewer"})
	equal(t, namesOf(want[0].Skills, skillName), []string{"fix-a-bug", "review-diff", "release-notes"})
	equal(t, want[0].Agents[2].Rules[0], policy.Rule{Scope: policy.ScopeAgent, Class: policy.GitCommit, Effect: policy.Deny})
	equal(t, want[0].Budgets, []team.BudgetPolicy{{Name: "standard", MonthlyCents: 200_00, SoftPercent: 75, Enforce: true}})
	equal(t, []any{want[0].Agents[1].BudgetPolicy, want[0].Agents[2].MonthlyCents}, []any{"standard", int64(50_00)})
	for _, variant := range []string{
		strings.NewReplacer("monthly: 200", "monthly: $200.00", "enforce: true", "enforce: Yes", "monthlyBudget: 50", `monthly_budget: "50"`).Replace(text),
		"\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"\n---\n" + text + "\n---\n",
		strings.ReplaceAll(text, "\n", " \t\n"),
		strings.TrimSpace(text),
		regexp.MustCompile(`(?m)^[ -]*\w+:( (Lead|Dev|gitPush|20m)$)?`).ReplaceAllStringFunc(text, func(s string) string {
			if strings.Contains(s, "name") {
				return s
			}
			return strings.ToUpper(s)
		}),
	} {
		equal(t, load(t, path, variant), want)
	}
}

func TestAliasesAndShortForms(t *testing.T) {
	got := load(t, "t.yaml", `
agents:
  - &base {name: No, adapter: ACP, command: "my-agent --flag 'a b'", model: OpenAI/Big, context_tokens: 200_000}
  - <<: *base
    Name: 1.10
    reports-to: no
network: {allow: Example.COM}`)[0]
	first := Agent{Name: "No", ContextTokens: 200000, Choice: run.Choice{Adapter: run.ACP, Command: []string{"my-agent", "--flag", "a b"}, Model: "openai/Big"}}
	second := first
	second.Name, second.ReportsTo = "1.10", "No"
	equal(t, got.Agents, []Agent{first, second})
	equal(t, got.Network.Allow, []string{"example.com"})
}

func TestPaths(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", filepath.Join(dir, "home"))
	for name, text := range map[string]string{
		"a/SKILL.md": "A", "home/b/skill.md": "B", "all/c/SKILL.md": "C", "all/README.md": "x", "all/.git/SKILL.md": "x",
		"bad/SKILL.md": "---\nname: [\n---\nx",
	} {
		equal(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700), nil)
		equal(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600), nil)
	}
	file := filepath.Join(dir, "t.yaml")
	got := load(t, file, "skills: [a/SKILL.md, ~/b, all/]\nrepos: [./x/, ~/y, 'git@host:o/z.git', {name: w, location: 'https://host/v', ref: 1.10}]")[0]
	equal(t, got.Skills, []team.Skill{{Name: "a", Body: "A"}, {Name: "b", Body: "B"}, {Name: "c", Body: "C"}})
	equal(t, got.Repos, []team.LinkedRepo{
		{Name: "x", Source: run.Source{Location: filepath.Join(dir, "x")}},
		{Name: "y", Source: run.Source{Location: filepath.Join(dir, "home", "y")}},
		{Name: "z", Source: run.Source{Location: "git@host:o/z.git"}},
		{Name: "w", Source: run.Source{Location: "https://host/v", Ref: "1.10"}},
	})
	_, err := Load(disk.Local{}, file, []byte("\nskills: bad\nagents: {name: A, skills: bad}"), "")
	equal(t, strings.HasPrefix(fmt.Sprint(err), file+":2: "+filepath.Join(dir, "bad", "SKILL.md")+":2: not valid YAML"), true)
	equal(t, strings.Contains(err.Error(), "\n"), false)
}

func TestMistakes(t *testing.T) {
	const agent = "agents:\n  - name: Dev\n    "
	const env = "adapters:\n  claude:\n    env:\n      "
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]"
	for i := range 12 {
		bomb += fmt.Sprintf("\na%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	for _, c := range [][]string{
		{"", "1: the team is empty"},
		{"# nothing\n---\n", "1: the team is empty"},
		{"agents:", "1: the team is empty"},
		{"workspaces: []", "1: the team is empty"},
		{"hello", "1: expected keys"},
		{"workspace:\n  - name: a", `1: unknown key "workspace": did you mean "workspaces"?`},
		{"workspaces:\n  - name: a\n  - name: A\n  - brief: x", "3: workspace \"a\" is listed twice", "4: the workspace has no name"},
		{"name: a\n---\nname: b", "3: a second YAML document"},
		{agent + "role: x\n   model: y\nbrief: z", "4: not valid YAML"},
		{agent + "role: x\n\tmodel: y", "4: not valid YAML"},
		{"name: a\nbrief:\u00A0b\nrules: []", "2: not valid YAML (could not find expected ':'): replace this line's no-break"},
		{"brief: 'a\n  b'\nname: 'c\nrules: []", "3: not valid YAML"},
		{"name: a\nbrief: *nothing\nrules: []", "2: not valid YAML"},
		{"name: a\nbrief: !now do it", "2: YAML tags"},
		{"name: a\nbrief: caf\xe9", "2: this line is not UTF-8"},
		{agent + "mdoel: x\n    adapter: x\n    model: x", `3: unknown key "mdoel": did you mean "model"?`, "4: unknown adapter", "5: unknown model"},
		{agent + "Name: B", `3: "Name" is already set on line 2`},
		{agent + "role: [a]", `3: "role" takes one piece of text`},
		{agent + "silence: 241m", "3: a silence limit"},
		{agent + "silence: 0", "3: a silence limit"},
		{agent + "silence: 15", `3: "15" is not a duration`},
		{agent + "contextTokens: 200k", `3: "200k" is not a whole number`},
		{agent + "command: a $HOME", "3: no shell runs"},
		{agent + "skills: [reviw]\nskills: {name: review, body: x}", `3: unknown skill "reviw": did you mean "review"?`},
		{agent + "reportsTo: Manager\ndefaultAgent: Deb", `3: unknown agent "Manager": use one of Dev`, `4: unknown agent "Deb": did you mean`},
		{agent + "reportsTo: B\n  - {name: B, reportsTo: dev}\n  - {name: C, reportsTo: B}", `3: reportsTo goes in a circle ("Dev" → "B" → "Dev")`},
		{"agents:\n  - name: Dev\n  - name: dev\n  - name: A <b>\n  - role: x", "3: agent \"dev\" is listed twice", `4: "A <b>" cannot be @mentioned`, "5: the agent has no name"},
		{"rules:\n  - deny: gitPsuh\n  - block: ls\n  - ls\n  - deny: rm\n  - allow: rm", "2: unknown class", "3: unknown effect", "4: write each rule", `6: "rm" has two rules`},
		{"network:\n  deny:\n    - a.org\n    - a b", "4: "},
		{"repos:\n  - https://me:SECRET@host/a\n  - b/a\n  - ref: x", "2: the repo's URL holds credentials", `3: repo "a" is listed twice`, "4: the repo has no location"},
		{"skills:\n  - nowhere\n  - name: a", "2: no skill at", "3: skill a has no body"},
		{"adapters:\n  codex:\n  claude: {command: x}", "2: unknown adapter", "3: only the acp adapter"},
		{env + "ANTHROPIC_API_KEY: SECRET\n      ANTHROPIC_BASE_URL: http://x\n      OPENAI_API_KEY: $K", "4: ANTHROPIC_API_KEY must not hold the key"},
		{env + "openai_api_key: SECRET\n      A=SECRET:\n      B: ${C}", "4: openai_api_key would not be read", `5: "A" is not a variable's name`, "6: the value of B"},
		{"agents: &a [*a]", "1: values are nested"},
		{bomb, "1: with its aliases written out"},
		{"agents:\n" + strings.Repeat("  - name: A\n", MaxAgents+1), `1: "agents" has 201 entries`},
		{strings.Repeat(" ", MaxFileBytes+1), "1: the file is over the limit"},
	} {
		_, err := Load(disk.Local{}, "t.yaml", []byte(c[0]), "")
		_, invalid := errors.AsType[*run.InvalidError](err)
		got := fmt.Sprint(err)
		starts := func(line, want string) bool { return strings.HasPrefix(line, "t.yaml:"+want) }
		if !invalid || !slices.EqualFunc(strings.Split(got, "\n"), c[1:], starts) || strings.Contains(got, "SECRET") {
			t.Errorf("%.200s\ngot  %s\nwant %q", c[0], got, c[1:])
		}
	}
}

func TestValidateNamesThePlace(t *testing.T) {
	team := Team{{Name: "a", Agents: []Agent{{Name: "Dev", Rules: []policy.Rule{{Scope: policy.ScopeSpace, Prefix: "ls", Effect: policy.Allow}}}}}}
	equal(t, fmt.Sprint(team.Validate()), `workspaces[0].agents[0].rules[0]: the rule is not in its stored form: send allow "ls" (agent)`)
}
