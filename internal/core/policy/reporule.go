package policy

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dispatch/dispatch/internal/core/run"
)

// RepoRule is an entry of permissions.deny or permissions.ask in a repo's .claude/settings.json, such as Read(./.env) or
// Bash(git push:*). It applies to every agent, whatever that calls its tools.
type RepoRule struct {
	// Effect is Deny or Prompt.
	Effect Effect `json:"effect"`
	// Written is the rule in Claude Code's syntax.
	Written string `json:"written"`
	// Root is the repo's worktree, at which the rule's paths start.
	Root string `json:"root,omitempty"`
}

var repoRuleSyntax = regexp.MustCompile(`(?s)^([\w*-]+)(?:\((.*)\))?$`)

// Valid reports whether the rule has the form TOOL or TOOL(PATTERN).
func (r RepoRule) Valid() bool { return repoRuleSyntax.MatchString(r.Written) }

func (r RepoRule) split() (tool, pattern string) {
	groups := repoRuleSyntax.FindStringSubmatch(r.Written)
	if groups == nil {
		return "", ""
	}
	return groups[1], strings.TrimSpace(groups[2])
}

// tighten applies the repos' rules to a decision. None of them can make it more lenient.
func (ctx Context) tighten(decision Decision, action run.Action, parts []*part) Decision {
	for _, rule := range ctx.RepoRules {
		if rule.Effect.strictness() <= decision.Effect.strictness() {
			continue
		}
		if subject, applies := ctx.matchRepoRule(rule, action, parts); applies {
			decision.Effect = rule.Effect
			decision.Rule = Rule{Scope: ScopeRepo, Prefix: rule.Written, Effect: rule.Effect}
			decision.Part = run.Headline(subject, 200)
			decision.Problem = ""
		}
	}
	return decision
}

// matchRepoRule reports whether a rule applies to an action, and returns the part of the action that it applies to.
func (ctx Context) matchRepoRule(rule RepoRule, action run.Action, parts []*part) (subject string, applies bool) {
	tool, pattern := rule.split()
	switch tool {
	case "Bash":
		if action.Kind != run.ActionShell {
			return "", false
		}
		return matchCommands(pattern, parts)
	case "Read", "Grep", "Glob":
		// A file that may not be read may not be edited either, since an edit shows its content.
		if pattern == "" {
			return action.Tool, action.Kind == run.ActionRead
		}
		return ctx.matchPaths(rule.Root, pattern, pathsNamed(parts, func(*part) bool { return true }))
	case "Edit", "Write", "MultiEdit", "NotebookEdit":
		if pattern == "" {
			return action.Tool, action.Kind == run.ActionWrite
		}
		return ctx.matchPaths(rule.Root, pattern, pathsNamed(parts, func(p *part) bool { return p.changesWorktree }))
	case "WebFetch":
		address, err := url.Parse(action.Command)
		domain := cmp.Or(strings.ToLower(strings.TrimPrefix(pattern, "domain:")), "*")
		return action.Command, action.Kind == run.ActionFetch && err == nil && wildcard(domain, strings.ToLower(address.Hostname()))
	case "Task", "Agent":
		return action.Tool, pattern == "" && slices.Contains([]string{run.ToolTask, "Task", "Agent"}, action.Tool)
	default:
		return action.Tool, action.Kind == run.ActionMCP && (wildcard(tool, action.Tool) || strings.HasPrefix(action.Tool, tool+"__"))
	}
}

// matchCommands finds a command that fits a pattern. One that ends in ":*" or " *" also fits the command without arguments.
func matchCommands(pattern string, parts []*part) (string, bool) {
	if prefix, found := strings.CutSuffix(pattern, ":*"); found {
		pattern = prefix + " *"
	}
	pattern = cmp.Or(pattern, "*")
	for _, p := range parts {
		for _, words := range p.forms {
			if len(words) == 0 {
				continue
			}
			for _, program := range []string{words[0], path.Base(words[0])} {
				line := strings.Join(append([]string{program}, words[1:]...), " ")
				if wildcard(pattern, line) || line+" *" == pattern {
					return p.text, true
				}
			}
		}
	}
	return "", false
}

// wildcard reports whether text fits a pattern in which * stands for any characters.
func wildcard(pattern, text string) bool {
	expression := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
	fits, err := regexp.MatchString(expression, text)
	return err == nil && fits
}

// pathsNamed returns the paths that the chosen parts may stand for: every word of a command counts as one.
func pathsNamed(parts []*part, chosen func(*part) bool) []string {
	var paths []string
	for _, p := range parts {
		if chosen(p) {
			paths = append(paths, p.paths...)
		}
	}
	return paths
}

// matchPaths finds a path that a pattern covers. As in .gitignore, a pattern that names a folder covers all that is in it,
// and one without a slash fits at any depth.
func (ctx Context) matchPaths(root, pattern string, paths []string) (string, bool) {
	pattern = strings.TrimSuffix(pattern, "/")
	switch {
	case strings.HasPrefix(pattern, "//"):
		root = "/"
	case strings.HasPrefix(pattern, "~/"):
		root = ctx.Home
		pattern = pattern[1:]
	case !strings.Contains(pattern, "/"):
		pattern = "**/" + pattern
	}
	pattern = strings.TrimLeft(path.Clean("/"+pattern), "/")
	for _, name := range paths {
		relative, inside := strings.CutPrefix(name, strings.TrimSuffix(root, "/")+"/")
		if inside && (doublestar.MatchUnvalidated(pattern, relative) || doublestar.MatchUnvalidated(pattern+"/**", relative)) {
			return relative, true
		}
	}
	return "", false
}

// MayRead reports whether the repos' rules let an agent read a file without asking. The path is absolute.
func (ctx Context) MayRead(name string) bool {
	if len(ctx.RepoRules) == 0 {
		return true
	}
	action := run.Action{Kind: run.ActionRead, Paths: []string{name}}
	return ctx.tighten(Decision{Effect: Allow}, action, ctx.parts(action)).Effect == Allow
}
