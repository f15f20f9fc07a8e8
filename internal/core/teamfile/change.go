package teamfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Action is what a Change does.
type Action string

// The actions. An agent is never removed: it is retired, and can be restored.
const (
	Add     Action = "add"
	Update  Action = "update"
	Remove  Action = "remove"
	Retire  Action = "retire"
	Restore Action = "restore"
)

// Kind is what a Change is about.
type Kind string

// The kinds of thing that a Change can be about.
const (
	KindWorkspace Kind = "workspace"
	KindAgent     Kind = "agent"
	KindRepo      Kind = "repo"
	KindSkill     Kind = "skill"
	KindRule      Kind = "rule"
)

// Change is one difference between a stored workspace and its file.
type Change struct {
	Workspace string `json:"workspace"`
	Action    Action `json:"action"`
	Kind      Kind   `json:"kind"`
	// Name is the name of what changes. For a rule, it is the rule's effect and target.
	Name string `json:"name"`
	// Agent is set for a rule that belongs to an agent, and not to the workspace.
	Agent string `json:"agent,omitempty"`
	// Fields lists the file's keys that an update changes. A key that is now unset is followed by " (removed)".
	Fields []string `json:"fields,omitempty"`
}

var actionFormats = map[Action]string{Add: "+ %s", Update: "~ %s", Remove: "- %s", Retire: "- %s (retired)", Restore: "+ %s (restored)"}

// String returns the change as one line, such as "~ agent Reviewer: model, persona".
func (c Change) String() string {
	what := fmt.Sprintf("%s %s", c.Kind, c.Name)
	if c.Agent != "" {
		what += " (agent " + c.Agent + ")"
	}
	if len(c.Fields) > 0 {
		what += ": " + strings.Join(c.Fields, ", ")
	}
	return fmt.Sprintf(actionFormats[c.Action], what)
}

func differences(before, after Workspace) []Change {
	var changes []Change
	if before.Name == "" {
		changes = append(changes, Change{Action: Add, Kind: KindWorkspace, Name: after.Name})
	} else if keys := changedKeys(before.fields(), after.fields(), "repos", "skills", "agents", "rules"); len(keys) > 0 {
		changes = append(changes, Change{Action: Update, Kind: KindWorkspace, Name: after.Name, Fields: keys})
	}
	changes = slices.Concat(changes,
		compare(KindRepo, before.Repos, after.Repos, repoName, repoFields, Remove),
		compare(KindSkill, before.Skills, after.Skills, skillName, skillFields, Remove),
		compare(KindAgent, before.Agents, after.Agents, agentName, (*Agent).fields, Retire),
		compareRules("", before.Rules, after.Rules))
	had := byName(before.Agents, agentName)
	for _, a := range after.Agents {
		changes = append(changes, compareRules(a.Name, had[folded(a.Name)].Rules, a.Rules)...)
	}
	if reordered(before.Repos, after.Repos) {
		changes = append(changes, Change{Action: Update, Kind: KindWorkspace, Name: after.Name, Fields: []string{"order of repos"}})
	}
	for i := range changes {
		changes[i].Workspace = after.Name
	}
	return changes
}

// reordered reports whether the same repos are now in another order. That matters, because spaces get their repos in this
// order.
func reordered(before, after []team.LinkedRepo) bool {
	was, is := namesOf(before, repoName), namesOf(after, repoName)
	return !slices.Equal(was, is) && slices.Equal(slices.Sorted(slices.Values(was)), slices.Sorted(slices.Values(is)))
}

func byName[T any](items []T, name func(T) string) map[string]T {
	named := make(map[string]T, len(items))
	for _, item := range items {
		named[folded(name(item))] = item
	}
	return named
}

// compare returns the changes between two lists of named items. gone is the action for an item that is no longer listed.
func compare[T any](kind Kind, before, after []T, name func(T) string, fieldsOf func(*T) fields, gone Action) (changes []Change) {
	had, has := byName(before, name), byName(after, name)
	for _, item := range after {
		if old, found := had[folded(name(item))]; !found {
			changes = append(changes, Change{Action: Add, Kind: kind, Name: name(item)})
		} else if keys := changedKeys(fieldsOf(&old), fieldsOf(&item), "rules"); len(keys) > 0 {
			changes = append(changes, Change{Action: Update, Kind: kind, Name: name(item), Fields: keys})
		}
	}
	for _, item := range before {
		if _, found := has[folded(name(item))]; !found {
			changes = append(changes, Change{Action: gone, Kind: kind, Name: name(item)})
		}
	}
	return changes
}

// changedKeys returns the keys whose values differ as the file would write them. It skips the keys in except, which get
// changes of their own.
func changedKeys(before, after fields, except ...string) (keys []string) {
	for i, f := range after {
		if slices.Contains(except, f.key) {
			continue
		}
		now := f.write()
		if reflect.DeepEqual(before[i].write(), now) {
			continue
		}
		if now == nil {
			keys = append(keys, f.key+" (removed)")
		} else {
			keys = append(keys, f.key)
		}
	}
	return keys
}

// compareRules returns the rules that were removed and added. It ignores their order, as the policy does.
func compareRules(agent string, before, after []policy.Rule) (changes []Change) {
	note := func(action Action, rules, others []policy.Rule) {
		for _, rule := range rules {
			if !slices.Contains(others, rule) {
				changes = append(changes, Change{Action: action, Kind: KindRule, Name: string(rule.Effect) + " " + rule.Target(), Agent: agent})
			}
		}
	}
	note(Remove, before, after)
	note(Add, after, before)
	return changes
}
