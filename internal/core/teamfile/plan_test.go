package teamfile

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

func TestPlan(t *testing.T) {
	var state State
	apply := func(file string, want ...string) {
		t.Helper()
		var changes []Change
		state, changes = Plan(state, load(t, "/t.yaml", file)[0], rand.Text)
		equal(t, strings.Join(namesOf(changes, Change.String), "\n"), strings.Join(want, "\n"))
	}
	apply("brief: x", "+ workspace default", "+ agent Dev")
	dev := state.Agents[0].ID
	equal(t, state.Workspace.DefaultAgentID, dev)

	apply("agents: {name: QA, skills: s, rules: {deny: git push}}\nskills: {name: s, body: x}\nrepos: [a, b]",
		"~ workspace default: brief (removed), defaultAgent", "+ repo a", "+ repo b", "+ skill s", "+ agent QA", "- agent Dev (retired)", "+ rule deny git push (agent QA)")
	equal(t, state.Agents[0].Retired, true)
	equal(t, state.Workspace.DefaultAgentID, state.Agents[1].ID)

	apply("repos: [b, a]", "- skill s", "~ agent QA: skills (removed)", "~ workspace default: order of repos")
	equal(t, len(state.Rules[state.Agents[1].ID]), 1)

	apply("agents: [{name: QA, model: openai/x, persona: y}, {name: dev}]",
		"- repo b", "- repo a", "~ agent QA: model, persona", "+ agent dev (restored)", "- rule deny git push (agent QA)")
	equal(t, state.Agents[0], team.Agent{ID: dev, WorkspaceID: state.Workspace.ID, Name: "dev"})
}

// awkward is text that YAML has its own ideas about.
var awkward = rapid.Map(rapid.SliceOfN(rapid.OneOf(rapid.StringN(0, 4, -1), rapid.SampledFrom([]string{
	"null", "~", "no", "1.0", "<<", "---", "\n", "\n", "\r", "\t", " ", "#", ": ", "- ", "*", "!", "'", `"`, "a", "\u0085", "\u2028", "\uFEFF", "🚀",
})), 0, 5), func(parts []string) string { return strings.ReplaceAll(strings.Join(parts, ""), "\x00", "") })

func some[T any](t *rapid.T, items ...T) (chosen []T) {
	for _, item := range rapid.Permutation(items).Draw(t, "order") {
		if rapid.Bool().Draw(t, "chosen") {
			chosen = append(chosen, item)
		}
	}
	return chosen
}

func anyWorkspace(t *rapid.T, name string) Workspace {
	prose := func() string { return strings.TrimSpace(awkward.Draw(t, "text")) }
	rules := func(scope policy.Scope) []policy.Rule {
		return some(t, policy.Rule{Scope: scope, Class: policy.GitPush, Effect: policy.Allow}, policy.Rule{Scope: scope, Prefix: "echo 'a b'", Effect: policy.Deny})
	}
	w := Workspace{
		Name: name, Brief: prose(), Rules: rules(policy.ScopeWorkspace), Network: team.Network{Allow: some(t, "*.a.org", "b.org:8443")},
		Repos:  some(t, team.LinkedRepo{Name: "a", Source: run.Source{Location: "/x/y", Ref: "1.10"}}, team.LinkedRepo{Name: "b", Source: run.Source{Location: "git@h:b"}}),
		Skills: some(t, team.Skill{Name: "null", Description: prose(), Body: "x" + prose()}, team.Skill{Name: "s", Body: prose() + "x"}),
	}
	if rapid.Bool().Draw(t, "adapters") {
		w.Adapters = map[run.Adapter]team.AdapterSettings{
			run.Claude: {},
			run.ACP:    {Command: []string{"x", awkward.Draw(t, "word")}, Env: map[string]string{"NULL": strings.TrimLeft(awkward.Draw(t, "value"), "$")}},
		}
	}
	for _, agent := range some(t, "Dev", "no", "7", "Zoë") {
		w.Agents = append(w.Agents, Agent{
			Name: agent, Role: run.Headline(prose(), 50), Persona: prose(), SystemPrompt: prose(), ReportsTo: w.DefaultAgent,
			Skills: some(t, namesOf(w.Skills, skillName)...), Rules: rules(policy.ScopeAgent), Network: team.Network{Deny: some(t, "c.org")},
			Choice:        rapid.SampledFrom([]run.Choice{{}, {Adapter: run.Claude, Model: "anthropic/A"}, {Command: []string{"gemini"}}}).Draw(t, "choice"),
			ContextTokens: 1000 * rapid.IntRange(0, 9).Draw(t, "context"),
			Silence:       run.Duration(time.Duration(rapid.IntRange(0, 160).Draw(t, "silence")) * 90 * time.Second),
		})
		w.DefaultAgent = agent
	}
	return w
}

func TestExportIsLoadedBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var team, sent Team
		for i := range rapid.IntRange(1, 2).Draw(t, "count") {
			team = append(team, anyWorkspace(t, fmt.Sprint("team ", i)))
		}
		data, err := Export(team)
		equal(t, err, nil)
		t.Log(string(data))
		loaded, err := Load(disk.Local{}, "t.yaml", data, "")
		equal(t, err, nil)
		equal(t, loaded, team)

		data, err = json.Marshal(loaded)
		equal(t, err, nil)
		equal(t, json.Unmarshal(data, &sent), nil)
		equal(t, sent, team)
		equal(t, sent.Validate(), nil)
	})
}

func TestPlanIsPureAndIdempotent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var state State
		for range 3 {
			wanted := anyWorkspace(t, "w")
			arguments := fmt.Sprint(state, wanted)
			next, _ := Plan(state, wanted, rand.Text)
			equal(t, fmt.Sprint(state, wanted), arguments)
			for i, a := range state.Agents {
				equal(t, next.Agents[i].ID+next.Agents[i].Name, a.ID+a.Name)
			}
			exported := FromState(next)
			equal(t, Team{exported}.Validate(), nil)
			equal(t, slices.Contains(namesOf(exported.Agents, agentName), exported.DefaultAgent), true)
			for _, a := range wanted.Agents {
				equal(t, byName(exported.Agents, agentName)[folded(a.Name)], a)
			}
			for _, file := range []Workspace{wanted, exported} {
				again, changes := Plan(next, file, nil)
				equal(t, again, next)
				equal(t, len(changes), 0)
			}
			state = next
		}
	})
}
