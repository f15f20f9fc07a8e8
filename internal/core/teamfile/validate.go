package teamfile

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/giturl"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/skill"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Limits on a team. MaxBytes bounds its size as JSON, and MaxText that of each brief, persona and system prompt. MaxAgents
// and MaxSkills are for each workspace, and MaxEntries for each list of rules, hosts, variables or words.
const (
	MaxBytes      = 4 << 20
	MaxText       = 64 << 10
	MaxWorkspaces = 100
	MaxAgents     = 200
	MaxSkills     = 500
	MaxEntries    = 1000

	maxLine          = 200
	minContextTokens = 1000
	maxContextTokens = 100_000_000
	// maxProblems ends the checks early, since finding the nearest name for each problem is slow.
	maxProblems = 100
)

var errTooLarge = run.Invalidf("with its skills, the team is over the limit of %d MiB: name fewer skills, or give each workspace a file of its own", MaxBytes>>20)

// Validate makes the checks of Load on a team that came some other way, as through the API. The error is a
// *run.InvalidError.
func (t Team) Validate() error {
	problems := t.problems()
	if len(problems) == 0 {
		return nil
	}
	var messages []string
	for _, p := range problems {
		message := p.err.Error()
		if p.at != "" {
			message = fmt.Sprintf("%s: %s", p.at, message)
		}
		messages = append(messages, message)
	}
	return summary(messages)
}

func (t Team) problems() []problem {
	var c checker
	encoded, err := json.Marshal(t)
	tooLarge := err != nil || len(encoded) > MaxBytes
	if tooLarge {
		return []problem{{err: errTooLarge}}
	}
	c.require(len(t) > 0, "", "the team is empty, so nothing was changed: list agents, repos, skills or rules (see docs/team.md)")
	if c.within(workspaces, len(t), MaxWorkspaces) {
		c.distinct(workspaces, "workspace", namesOf(t, func(w Workspace) string { return folded(w.Name) }))
		for i, w := range t {
			c.workspace(workspaces.index(i), w)
		}
	}
	return c.problems
}

func (c *checker) workspace(at place, w Workspace) {
	c.require(w.Name != "", at.key("name"), `the workspace has no name: add "name: NAME"`)
	c.line(at.key("name"), w.Name)
	c.prose(at.key("brief"), w.Brief)
	c.rules(at.key("rules"), w.Rules, policy.ScopeWorkspace)
	c.network(at.key("network"), w.Network)
	c.mcpServers(at.key("mcp"), w.MCP)
	c.adapters(at.key("adapters"), w.Adapters)
	agents, repos, skills := at.key("agents"), at.key("repos"), at.key("skills")
	if !c.within(agents, len(w.Agents), MaxAgents) || !c.within(repos, len(w.Repos), run.MaxRepos) || !c.within(skills, len(w.Skills), MaxSkills) {
		return
	}
	c.distinct(repos, "repo", namesOf(namesOf(w.Repos, repoName), folded))
	for i, r := range w.Repos {
		c.repo(repos.index(i), r)
	}
	agentNames, skillNames := namesOf(w.Agents, agentName), namesOf(w.Skills, skillName)
	c.distinct(skills, "skill", skillNames)
	for i, s := range w.Skills {
		c.check(skills.index(i), skill.Validate(s))
	}
	c.distinct(agents, "agent", namesOf(agentNames, folded))
	if w.DefaultAgent != "" {
		c.among(at.key("defaultAgent"), agents, "agent", w.DefaultAgent, agentNames)
	}
	for i, a := range w.Agents {
		c.agent(agents.index(i), a)
		if a.ReportsTo != "" {
			c.among(agents.index(i).key("reportsTo"), agents, "agent", a.ReportsTo, agentNames)
		}
		if bound := agents.index(i).key("skills"); c.within(bound, len(a.Skills), MaxSkills) {
			c.distinct(bound, "skill", namesOf(a.Skills, folded))
			for j, name := range a.Skills {
				c.among(bound.index(j), skills, "skill", name, skillNames)
			}
		}
	}
	c.cycles(agents, w.Agents)
	c.budgets(at, w)
}

func (c *checker) agent(at place, a Agent) {
	if c.require(a.Name != "", at.key("name"), `the agent has no name: add "name: NAME"`) {
		c.require(directive.Mentionable(a.Name), at.key("name"),
			"%s cannot be @mentioned: use up to %d letters and digits, with - _ or . between them", quoted(a.Name), directive.MaxName)
	}
	c.line(at.key("role"), a.Role)
	c.prose(at.key("persona"), a.Persona)
	c.prose(at.key("systemPrompt"), a.SystemPrompt)
	c.check(at.key("adapter"), run.Choice{Adapter: a.Adapter, Command: a.Command}.Validate())
	c.command(at.key("command"), a.Command)
	c.check(at.key("model"), run.Choice{Model: a.Model}.Validate())
	c.check(at.key("effort"), a.Effort.Validate())
	c.check(at.key("fallbacks"), run.Choice{Fallbacks: a.Fallbacks}.Validate())
	contextInRange := a.ContextTokens >= minContextTokens && a.ContextTokens <= maxContextTokens
	c.require(a.ContextTokens == 0 || contextInRange, at.key("contextTokens"),
		"a context of %d tokens is out of range: choose from %d to %d", a.ContextTokens, minContextTokens, maxContextTokens)
	if a.Silence != 0 {
		c.check(at.key("silence"), checkSilence(a.Silence))
	}
	c.rules(at.key("rules"), a.Rules, policy.ScopeAgent)
	c.network(at.key("network"), a.Network)
}

func checkSilence(d run.Duration) error {
	if time.Duration(d) < time.Minute || time.Duration(d) > run.MaxSilence {
		return run.Invalidf("a silence limit of %s is out of range: choose from 1m to 240m", d)
	}
	return nil
}

// cycles reports each cycle of reportsTo once, at the first agent in it.
func (c *checker) cycles(at place, agents []Agent) {
	index := map[string]int{}
	for i, a := range agents {
		index[folded(a.Name)] = i
	}
	delete(index, "")
	for first, a := range agents {
		chain := []string{quoted(a.Name)}
		for range agents {
			next, found := index[folded(a.ReportsTo)]
			if !found || next < first {
				break
			}
			a = agents[next]
			chain = append(chain, quoted(a.Name))
			if !c.require(next != first, at.index(first).key("reportsTo"), "reportsTo goes in a circle (%s): remove one link", strings.Join(chain, " → ")) {
				break
			}
		}
	}
}

var repoNamePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN _.+-]*$`)

// validRepoName counts the characters itself, since a bounded repeat of such classes is slow to compile.
func validRepoName(name string) bool {
	name = strings.TrimPrefix(name, ".")
	return repoNamePattern.MatchString(name) && utf8.RuneCountInString(name) <= 100
}

// repo checks the form of a linked repo. Whether the repo and its ref exist is for the server to find out.
func (c *checker) repo(at place, r team.LinkedRepo) {
	if !c.require(r.Source.Location != "", at.key("location"), `the repo has no location: add "location:" with a path or a git URL`) {
		return
	}
	if !filepath.IsAbs(r.Source.Location) {
		c.check(at.key("location"), giturl.Check(r.Source.Location))
	}
	c.require(validRepoName(r.Name), at.key("name"), `%s cannot be a repo's name: give it a "name" of up to 100 letters, digits and - _ .`, quoted(r.Name))
	c.line(at.key("ref"), r.Source.Ref)
	c.require(!r.Source.IncludeChanges, at, "a linked repo starts from a commit: leave out includeChanges")
}
