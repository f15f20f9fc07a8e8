package teamfile

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/shell"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/skill"
	"github.com/dispatch/dispatch/internal/core/team"
)

// This file lists the keys of the team file, once, for Load, Export and Plan.

func (t *Team) fields() fields {
	return fields{{"workspaces", list((*[]Workspace)(t), func(w *Workspace) binding { return w.fields().object() })}}
}

func (w *Workspace) fields() fields {
	return fields{
		{"name", text(&w.Name)},
		{"brief", text(&w.Brief)},
		{"defaultAgent", text(&w.DefaultAgent)},
		{"monthlyBudget", dollars(&w.MonthlyCents)},
		{"repos", list(&w.Repos, repo)},
		{"agents", list(&w.Agents, func(a *Agent) binding { return a.fields().object() })},
		{"budgets", list(&w.Budgets, func(b *team.BudgetPolicy) binding { return budgetFields(b).object() })},
		{"rules", rules(&w.Rules, policy.ScopeWorkspace)},
		{"network", network(&w.Network)},
		{"mcp", mcpServers(&w.MCP)},
		{"adapters", dictionary(&w.Adapters, strings.ToLower, adapterSettings)},
		{"skills", skills(&w.Skills)},
	}
}

func (a *Agent) fields() fields {
	return fields{
		{"name", text(&a.Name)},
		{"role", text(&a.Role)},
		{"reportsTo", text(&a.ReportsTo)},
		{"adapter", normalized(&a.Adapter, lower)},
		{"command", command(&a.Command)},
		{"model", normalized(&a.Model, lowerProvider)},
		{"effort", normalized(&a.Effort, lower)},
		{"fallbacks", fallbacks(&a.Fallbacks)},
		{"contextTokens", number(&a.ContextTokens)},
		{"silence", silence(&a.Silence)},
		{"monthlyBudget", dollars(&a.MonthlyCents)},
		{"budget", text(&a.BudgetPolicy)},
		{"persona", text(&a.Persona)},
		{"systemPrompt", text(&a.SystemPrompt)},
		{"skills", list(&a.Skills, func(name *string) binding { return normalized(name, skill.Name) })},
		{"rules", rules(&a.Rules, policy.ScopeAgent)},
		{"network", network(&a.Network)},
	}
}

func repoFields(r *team.LinkedRepo) fields {
	return fields{
		{"name", text(&r.Name)},
		{"location", text(&r.Source.Location)},
		{"ref", text(&r.Source.Ref)},
		{"carry", list(&r.Source.Carry, text)},
		{"setup", text(&r.Source.Setup)},
	}
}

func skillFields(s *team.Skill) fields {
	return fields{{"name", normalized(&s.Name, skill.Name)}, {"description", text(&s.Description)}, {"body", text(&s.Body)}}
}

func network(n *team.Network) binding {
	host := func(entry *string) binding { return normalized(entry, lower) }
	return fields{{"allow", list(&n.Allow, host)}, {"deny", list(&n.Deny, host)}}.object()
}

func mcpServers(all *map[string]team.MCPServer) binding {
	return dictionary(all, strings.TrimSpace, func(s *team.MCPServer) binding {
		return fields{
			{"command", program(s)},
			{"args", list(&s.Args, verbatim)},
			{"env", dictionary(&s.Env, strings.TrimSpace, verbatim)},
			{"url", text(&s.URL)},
			{"headers", dictionary(&s.Headers, strings.TrimSpace, text)},
			{"type", normalized(&s.Type, lower)},
		}.object()
	})
}

// program binds an MCP server's command. It may be written as a list, whose later words are the first arguments.
func program(s *team.MCPServer) binding {
	asText := text(&s.Command)
	return binding{write: asText.write, read: func(v value) {
		if v.node.Kind != yaml.SequenceNode {
			asText.read(v)
			return
		}
		var words []string
		list(&words, verbatim).read(v)
		if len(words) > 0 {
			s.Command = words[0]
			s.Args = append(words[1:], s.Args...)
		}
	}}
}

func adapterSettings(s *team.AdapterSettings) binding {
	return fields{{"command", command(&s.Command)}, {"env", dictionary(&s.Env, strings.TrimSpace, verbatim)}}.object()
}

func lower(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// lowerProvider lower-cases the provider in PROVIDER/MODEL. It leaves the model's name alone, since that is case-sensitive.
func lowerProvider(model string) string {
	provider, name, found := strings.Cut(strings.TrimSpace(model), "/")
	if !found {
		return lower(provider)
	}
	return lower(provider) + "/" + name
}

// fallbacks binds a list of fallbacks. A single one may be written without the brackets.
func fallbacks(all *[]run.Fallback) binding {
	asList := list(all, func(fallback *run.Fallback) binding { return normalized(fallback, lowerProvider) })
	return binding{write: asList.write, read: func(v value) {
		if v.node.Kind != yaml.ScalarNode || v.node.Tag == "!!null" {
			asList.read(v)
			return
		}
		*all = make([]run.Fallback, 1)
		normalized(&(*all)[0], lowerProvider).read(v)
	}}
}

func number(n *int) binding {
	return scalar(func(written string) (err error) {
		if *n, err = strconv.Atoi(strings.ReplaceAll(written, "_", "")); err != nil {
			return run.Invalidf("%s is not a whole number: write digits only, as in 200000", quoted(written))
		}
		return nil
	}, func() *yaml.Node {
		if *n == 0 {
			return nil
		}
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.Itoa(*n)}
	})
}

func silence(d *run.Duration) binding {
	return scalar(func(written string) error {
		if err := d.UnmarshalText([]byte(written)); err != nil {
			return err
		}
		if *d == 0 {
			return checkSilence(0) // Refuse it here, since validation would take a zero to mean "not set".
		}
		return nil
	}, func() *yaml.Node {
		if *d == 0 {
			return nil
		}
		return textNode(d.String())
	})
}

// command binds a command, which is written as a list of words, or as one line that is split as a shell would split it.
func command(words *[]string) binding {
	asList := list(words, verbatim)
	asLine := scalar(func(line string) (err error) {
		if !strings.ContainsAny(line, "$`{") {
			if *words, err = shell.Fields(line, func(string) string { return "" }); err == nil {
				return nil
			}
		}
		return run.Invalidf("no shell runs this command: write its words as a list, as in [my-agent, --acp]")
	}, nil)
	return binding{write: asList.write, read: func(v value) {
		if v.node.Kind == yaml.ScalarNode {
			asLine.read(v)
		} else {
			asList.read(v)
		}
	}}
}

// rules binds a list of rules, each written as its effect and its target, as in "- deny: git push".
func rules(all *[]policy.Rule, scope policy.Scope) binding {
	return list(all, func(rule *policy.Rule) binding {
		return binding{
			read: func(v value) {
				pair := v.node.Content
				if v.node.Kind != yaml.MappingNode || len(pair) != 2 {
					v.failf(`write each rule as one effect and one target, on a line of its own, as in "- deny: git push"`)
					return
				}
				scalar(func(target string) (err error) {
					*rule, err = policy.ParseRule(scope, target, pair[0].Value)
					return err
				}, nil).read(v.child(v.path, pair[0].Line, pair[1]))
			},
			write: func() *yaml.Node {
				return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(string(rule.Effect)), textNode(rule.Target())}}
			},
		}
	})
}
