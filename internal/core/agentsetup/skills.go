package agentsetup

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/skill"
	"mvdan.cc/sh/v3/shell"
)

// Skill is a skill or a slash command of a repo.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Body        string `json:"body"`
	// Folder holds a skill's scripts and references. A command has none.
	Folder string `json:"folder,omitempty"`
	// Manual is set if only a person may invoke it.
	Manual bool `json:"manual,omitempty"`
}

// Subagent is a repo's definition of a kind of subagent.
type Subagent struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Prompt      string `json:"prompt"`
	// Tools and DisallowedTools have Claude Code's names. With no Tools, the subagent has all.
	Tools           []string `json:"tools,omitempty"`
	DisallowedTools []string `json:"disallowedTools,omitempty"`
	Model           string   `json:"model,omitempty"`
}

// MayWrite reports whether the definition leaves the subagent a tool that edits files.
func (s Subagent) MayWrite() bool {
	return slices.ContainsFunc([]string{"Edit", "Write"}, func(tool string) bool {
		return (len(s.Tools) == 0 || slices.Contains(s.Tools, tool)) && !slices.Contains(s.DisallowedTools, tool)
	})
}

var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_.:-]*$`)

// validName counts the characters itself, since a bounded repeat of such classes is slow to compile.
func validName(name string) bool {
	return namePattern.MatchString(name) && utf8.RuneCountInString(name) <= 80
}

// readSkills reads the skills in every folder where an agent looks for them. Of two with one name, the first counts.
func (r *reader) readSkills() {
	const folders = "{.claude,.agents,.codex,.gemini,.opencode,.github,.cursor}/{skills,skill}/*/[Ss][Kk][Ii][Ll][Ll].md"
	for _, name := range r.matching("skills", folders, "**/.claude/skills/*/"+skill.FileName) {
		if read, ok := r.readSkill(name, path.Base(path.Dir(name)), r.setup.Skills); ok {
			read.Folder = path.Dir(name)
			r.setup.Skills = append(r.setup.Skills, read)
		}
	}
}

// readCommands reads the slash commands. One in a subfolder is named FOLDER:NAME.
func (r *reader) readCommands() {
	for _, name := range r.matching("commands", ".claude/commands/**/*.md", ".opencode/{command,commands}/**/*.md") {
		below := strings.SplitN(strings.TrimSuffix(name, ".md"), "/", 3)[2]
		if read, ok := r.readSkill(name, strings.ReplaceAll(below, "/", ":"), slices.Concat(r.setup.Skills, r.setup.Commands)); ok {
			r.setup.Commands = append(r.setup.Commands, read)
		}
	}
}

func (r *reader) readSkill(file, defaultName string, known []Skill) (Skill, bool) {
	text, found := r.text(file)
	head, body := splitHeader(text)
	firstLine, _, _ := strings.Cut(body, "\n")
	read := Skill{
		Name:        skill.Name(cmp.Or(head.text("name"), defaultName)),
		Description: run.Headline(cmp.Or(head.text("description"), strings.TrimLeft(firstLine, "# ")), 1024),
		Body:        body,
		Manual:      strings.EqualFold(head.text("disable-model-invocation"), "true"),
	}
	switch {
	case !found || body == "":
		r.notice("%s has no text, and is left out.", file)
	case !validName(read.Name):
		r.notice("%s is left out: give it a name of letters, digits and hyphens.", file)
	case !slices.ContainsFunc(known, func(other Skill) bool { return other.Name == read.Name }):
		if _, hasHooks := head["hooks"]; hasHooks {
			r.notice("The hooks in the header of %s do not run: move them to .claude/settings.json.", file)
		}
		return read, true
	}
	return Skill{}, false
}

func (r *reader) readSubagents() {
	for _, name := range r.matching("subagents", ".claude/agents/**/*.md") {
		text, _ := r.text(name)
		head, body := splitHeader(text)
		if head == nil {
			continue // A page without a header, such as a README, defines no subagent.
		}
		subagent := Subagent{
			Name:            skill.Name(cmp.Or(head.text("name"), strings.TrimSuffix(path.Base(name), ".md"))),
			Description:     run.Headline(head.text("description"), 1024),
			Prompt:          body,
			Tools:           head.list("tools"),
			DisallowedTools: head.list("disallowedTools"),
			Model:           head.text("model"),
		}
		if body == "" || !validName(subagent.Name) {
			r.notice("%s is left out: a subagent needs a name of letters, digits and hyphens, and a prompt.", name)
			continue
		}
		r.setup.Subagents = append(r.setup.Subagents, subagent)
	}
}

var (
	argumentReference = regexp.MustCompile(`\$ARGUMENTS(?:\[(\d)\])?|\$(\d)\b`)
	inlineCommand     = regexp.MustCompile("!(`[^`\n]+`)")
)

// Text returns the skill as an agent reads it. Folder must be absolute by now.
//
// Claude Code would run each !`COMMAND` in it, past the policy. So the agent is asked to run those itself.
func (s Skill) Text() string {
	text := inlineCommand.ReplaceAllString(s.Body, "(the output of $1, which you must run first)")
	if s.Folder == "" {
		return text
	}
	return "The skill's scripts and references are in " + s.Folder + ".\n\n" + strings.ReplaceAll(text, "${CLAUDE_SKILL_DIR}", s.Folder)
}

// Invocation returns the text that an agent gets when the skill is invoked with the given arguments.
//
// $ARGUMENTS is all the arguments, and $ARGUMENTS[0] the first. $1 is the first too, unless the text also has a $0.
func (s Skill) Invocation(arguments string) string {
	words := strings.Fields(arguments)
	if fields, err := shell.Fields(arguments, func(name string) string { return "$" + name }); err == nil {
		words = fields
	}
	first := 1
	if strings.Contains(s.Body, "$0") {
		first = 0
	}

	used := false
	text := argumentReference.ReplaceAllStringFunc(s.Text(), func(reference string) string {
		groups := argumentReference.FindStringSubmatch(reference)
		index, _ := strconv.Atoi(groups[1] + groups[2])
		if groups[2] != "" {
			index -= first
		}
		switch {
		case reference == "$ARGUMENTS":
			used = true
			return arguments
		case index < len(words):
			used = true
			return words[index]
		}
		return reference
	})

	if !used && arguments != "" {
		text += "\n\n" + arguments
	}
	return text
}
