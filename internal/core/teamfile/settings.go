package teamfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/netrule"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (c *checker) rules(at place, rules []policy.Rule, scope policy.Scope) {
	if !c.within(at, len(rules), MaxEntries) {
		return
	}
	seen := map[string]bool{}
	for i, rule := range rules {
		parsed, err := policy.ParseRule(scope, rule.Target(), string(rule.Effect))
		c.check(at.index(i), err)
		if err == nil {
			c.require(parsed == rule, at.index(i), "the rule is not in its stored form: send %s", parsed)
			c.require(!seen[rule.Target()], at.index(i), "%s has two rules: keep one", quoted(rule.Target()))
		}
		seen[rule.Target()] = true
	}
}

func (c *checker) network(at place, n team.Network) {
	c.hosts(at.key("allow"), n.Allow)
	c.hosts(at.key("deny"), n.Deny)
}

func (c *checker) hosts(at place, entries []string) {
	if c.within(at, len(entries), MaxEntries) {
		for i, entry := range entries {
			c.check(at.index(i), netrule.CheckEntry(entry))
		}
	}
}

func (c *checker) command(at place, words []string) {
	c.within(at, len(words), MaxEntries)
	runnable := len(words) == 0 || (words[0] != "" && !strings.ContainsRune(strings.Join(words, ""), 0))
	c.require(runnable, at,
		"the command cannot be run: start it with a program's name, and leave out NUL characters")
}

func (c *checker) adapters(at place, adapters map[run.Adapter]team.AdapterSettings) {
	for _, adapter := range slices.Sorted(maps.Keys(adapters)) {
		at := at.key(string(adapter))
		settings := adapters[adapter]
		c.require(adapter != "", at, "the adapter has no name: choose builtin, claude or acp")
		c.check(at, run.Choice{Adapter: adapter, Command: settings.Command}.Validate())
		c.command(at.key("command"), settings.Command)
		if c.within(at.key("env"), len(settings.Env), MaxEntries) {
			for _, name := range slices.Sorted(maps.Keys(settings.Env)) {
				c.check(at.key("env").key(name), checkVariable(name, settings.Env[name]))
			}
		}
	}
}

func (c *checker) mcpServers(at place, servers map[string]team.MCPServer) {
	if c.within(at, len(servers), team.MaxMCPServers) {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			c.check(at.key(name), servers[name].Validate(name))
		}
	}
}

// checkVariable validates an environment variable of an adapter. Its errors never repeat the value, which may be a secret.
func checkVariable(name, value string) error {
	upper := strings.ToUpper(name)
	reference, refers := strings.CutPrefix(value, "$")
	switch {
	case !run.IsVariableName(name):
		name, _, _ = strings.Cut(name, "=")
		return run.Invalidf(`%s is not a variable's name: write "NAME: value", with letters, digits and _ in the name`, quoted(name))
	case refers && !run.IsVariableName(reference):
		return run.Invalidf("the value of %s starts with $ but names no variable: write $NAME alone, without braces", name)
	case credential.IsVariable(upper) && name != upper:
		return run.Invalidf("%s would not be read as the provider's variable: write %s", name, upper)
	case credential.IsVariable(name) && !strings.HasSuffix(name, "_BASE_URL") && !refers:
		return run.Invalidf("%s must not hold the key itself, which would be stored and exported: write $NAME, and set NAME where dispatchd runs", name)
	case len(value) > MaxText || strings.ContainsRune(value, 0):
		return run.Invalidf("the value of %s cannot be passed on: keep it under %d KiB, without NUL characters", name, MaxText>>10)
	}
	return nil
}
