package policy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Context is what a decision depends on besides the action. Its paths are absolute, as the agent sees them.
type Context struct {
	// Rules are those of all scopes, in any order.
	Rules []Rule
	// RepoRules are those of the repos' own settings.
	RepoRules []RepoRule
	// ReadOnly is set if the run's mode forbids changing the worktree.
	ReadOnly bool
	// Required names the server tool that the run's mode obliges the agent to call. It is never denied.
	Required string
	// Dir is the working directory, and Roots are the worktrees. With no Roots, Dir is the worktree.
	Dir   string
	Roots []string
	// Scratch holds the agent's home and temp folders, where writing is not "outside". /tmp always counts.
	Scratch []string
	// Home is what ~ and $HOME stand for.
	Home string
}

// Decision is the answer for one action, and why.
type Decision struct {
	Effect Effect `json:"effect"`
	// Rule is the rule that decided.
	Rule Rule `json:"rule"`
	// Classes lists the classes of all parts of the action, in the order of Classes().
	Classes []Class `json:"classes,omitempty"`
	// Part is the command, redirection or path that the rule applied to, shortened to one line.
	Part string `json:"part,omitempty"`
	// Problem says why the command could not be analysed, if that was the reason for the decision.
	Problem string `json:"problem,omitempty"`
}

// Reason explains the decision to the model and the user, in one sentence that names the rule and its scope.
func (d Decision) Reason() string {
	subject := "This action"
	if d.Part != "" {
		subject = fmt.Sprintf("%q", d.Part)
	}
	outcome := map[Effect]string{Allow: "is allowed", Prompt: "needs approval", Deny: "is denied"}[d.Effect]
	switch {
	case d.Problem != "" && d.Rule.Scope == ScopeMode:
		return fmt.Sprintf("The read-only mode denies a command that cannot be checked (%s): correct it, or split it up.", d.Problem)
	case d.Problem != "":
		return fmt.Sprintf("By default a command that cannot be checked needs approval (%s): correct it, or split it up.", d.Problem)
	case d.Rule.Scope == ScopeMode && d.Effect == Allow:
		return fmt.Sprintf("%s %s, because the mode requires it.", subject, outcome)
	case d.Rule.Scope == ScopeMode && d.Rule.Class == MCPCall:
		return fmt.Sprintf("%s %s by the read-only mode, since its server does not mark it as read-only.", subject, outcome)
	case d.Rule.Scope == ScopeMode:
		return fmt.Sprintf("%s %s by the read-only mode, which forbids %s.", subject, outcome, cmp.Or(d.Rule.Class, "changing the worktree"))
	case d.Rule.Target() == "":
		return fmt.Sprintf("%s %s by default, as no rule applies.", subject, outcome)
	default:
		return fmt.Sprintf("%s %s under the %s rule: %s.", subject, outcome, d.Rule.Scope, d.Rule.statement())
	}
}

// part is a piece of an action that is judged by itself: one command, one redirection or one path.
type part struct {
	// text is the part as it was written.
	text string
	// forms are the word lists that prefix rules are matched against: the command
	// as it was written, and again after each of its wrappers has been removed.
	forms           [][]string
	classes         []Class
	changesWorktree bool
	// paths are the absolute paths that the part's words may stand for.
	paths []string
	// changesOutside is set for an MCP call that may change something outside the sandbox.
	changesOutside bool
	// problem says why the part could not be analysed. It is empty if it could.
	problem string
}

// add gives the part a class, unless that is empty or the part has it already.
func (p *part) add(class Class) {
	if class != "" && !slices.Contains(p.classes, class) {
		p.classes = append(p.classes, class)
	}
}

// Decide judges a tool call. For each class of each part of the call, the rule of the most specific
// scope applies, and the strictest one if that scope has several. The strictest of those results wins.
func Decide(ctx Context, action run.Action) Decision {
	parts := ctx.parts(action)
	decision := ctx.tighten(ctx.judge(parts), action, parts)
	if action.Kind == run.ActionServer && ctx.Required != "" && action.Tool == ctx.Required {
		decision.Effect = Allow
		decision.Rule = Rule{Scope: ScopeMode, Effect: Allow}
	}
	return decision
}

// DecideClass judges an effect that has no command line, such as a push that
// reaches the gateway. Prefix rules do not apply to it.
func DecideClass(ctx Context, class Class) Decision {
	return ctx.judge([]*part{{classes: []Class{class}, changesWorktree: class == FileDelete}})
}

// parts splits an action into the pieces that are judged separately.
func (ctx Context) parts(action run.Action) []*part {
	var parts []*part
	switch action.Kind {
	case run.ActionShell:
		parts = readCommand(ctx, action.Command)
	case run.ActionServer:
		parts = []*part{{text: action.Tool}}
		parts[0].add(serverTools[action.Tool])
	case run.ActionMCP:
		// A rule's prefix can name the tool, or its whole server.
		server, _, _ := run.SplitMCPTool(action.Tool)
		forms := [][]string{{action.Tool}, {strings.TrimSuffix(run.MCPTool(server, ""), "__")}}
		parts = []*part{{text: action.Tool, forms: forms, classes: []Class{MCPCall}, changesOutside: action.Outside}}
	case run.ActionOther:
		if action.Tool == "Agent" || action.Tool == "Task" { // These are Claude Code's names for its own subagents.
			parts = []*part{{text: action.Tool, classes: []Class{ProcessSpawn}}}
		}
	case run.ActionFetch:
		parts = []*part{{text: action.Tool, classes: []Class{NetworkEgress}}}
	case run.ActionWrite:
		if len(action.Paths)+len(action.Deletes) == 0 {
			parts = []*part{{text: action.Tool, changesWorktree: true}}
		}
	}
	for i, name := range slices.Concat(action.Paths, action.Deletes) {
		p := &part{text: name}
		p.noteName(name)
		p.notePath(ctx.Dir, ctx.expandHome(name))
		deleted := i >= len(action.Paths)
		if deleted {
			p.add(FileDelete)
		}
		if deleted || action.Kind == run.ActionWrite {
			p.noteWrite(ctx.locate(ctx.Dir, ctx.expandHome(name)))
		}
		parts = append(parts, p)
	}
	return parts
}

// judge finds the rule for each part, and returns the decision of the strictest.
func (ctx Context) judge(parts []*part) Decision {
	rules := compile(ctx.Rules)
	decision := Decision{Rule: Rule{Scope: ScopeDefault, Effect: Allow}}
	var whole part
	for _, p := range parts {
		for _, class := range p.classes {
			whole.add(class)
		}
		if rule := rules.forPart(p, ctx.ReadOnly); stricter(rule, decision.Rule) > 0 {
			decision = Decision{Rule: rule, Part: run.Headline(p.text, 200), Problem: p.problem}
		}
	}
	decision.Effect = decision.Rule.Effect
	for _, class := range Classes() {
		if slices.Contains(whole.classes, class) {
			decision.Classes = append(decision.Classes, class)
		}
	}
	return decision
}

// ruleSet is a list of rules in order of precedence.
type ruleSet []compiledRule

// compiledRule is a rule with its prefix split into words.
type compiledRule struct {
	Rule
	words []string
}

// compile puts the rules in order of precedence, so that the first match decides.
func compile(rules []Rule) ruleSet {
	set := make(ruleSet, len(rules))
	for i, rule := range rules {
		// A rule with an unknown effect denies, to be safe.
		if rule.Effect.strictness() < 0 {
			rule.Effect = Deny
		}
		set[i].Rule = rule
		if rule.Prefix != "" {
			// A prefix that ParseRule would refuse has no words, and matches no command.
			set[i].words, _ = prefixWords(rule.Prefix)
		}
	}
	slices.SortFunc(set, func(a, b compiledRule) int {
		return cmp.Or(b.Scope.specificity()-a.Scope.specificity(), stricter(b.Rule, a.Rule))
	})
	return set
}

// stricter returns a positive number if a has a stricter effect than b. Ties go to the more
// specific rule, and then by name, so that a decision never depends on the order of the rules.
func stricter(a, b Rule) int {
	return cmp.Or(
		a.Effect.strictness()-b.Effect.strictness(),
		a.Scope.specificity()-b.Scope.specificity(),
		cmp.Compare(a.Prefix, b.Prefix),
		cmp.Compare(a.Class, b.Class),
	)
}

// forPart returns the rule that decides a part. A read-only mode overrides every rule, and a
// part that could not be analysed needs approval whatever the rules say.
func (set ruleSet) forPart(p *part, readOnly bool) Rule {
	if readOnly {
		if i := slices.IndexFunc(p.classes, func(c Class) bool { return slices.Contains(deniedReadOnly, c) }); i >= 0 {
			return Rule{Scope: ScopeMode, Class: p.classes[i], Effect: Deny}
		}
		if p.changesOutside {
			return Rule{Scope: ScopeMode, Class: MCPCall, Effect: Deny}
		}
		if p.changesWorktree || p.problem != "" {
			return Rule{Scope: ScopeMode, Effect: Deny}
		}
	}
	if p.problem != "" {
		return Rule{Scope: ScopeDefault, Effect: Prompt}
	}
	if len(p.classes) == 0 {
		return set.forClass(p, "")
	}
	var rules []Rule
	for _, class := range p.classes {
		rules = append(rules, set.forClass(p, class))
	}
	return slices.MaxFunc(rules, stricter)
}

// forClass returns the first rule that names the class or matches the part's command, or else the class's default.
func (set ruleSet) forClass(p *part, class Class) Rule {
	for _, rule := range set {
		if (class != "" && rule.Class == class) || slices.ContainsFunc(p.forms, rule.matches) {
			return rule.Rule
		}
	}
	return Rule{Scope: ScopeDefault, Class: class, Effect: class.Default()}
}

// matches reports whether a command starts with the rule's words. A program's name without a path matches that program in any folder.
func (r compiledRule) matches(command []string) bool {
	if len(r.words) == 0 || len(command) < len(r.words) {
		return false
	}
	sameProgram := r.words[0] == path.Base(command[0]) || path.Clean(r.words[0]) == path.Clean(command[0])
	return sameProgram && slices.Equal(r.words[1:], command[1:len(r.words)])
}
