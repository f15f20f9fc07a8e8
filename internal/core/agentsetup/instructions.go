package agentsetup

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// maxImportDepth is how many imports may lie between an instruction file and a file that it brings in.
const maxImportDepth = 5

// Instruction is one file of instructions for agents.
type Instruction struct {
	Path string
	// Folder is set if the instructions are for one folder only, and Globs if they are for the files that fit those patterns.
	Folder string
	Globs  []string
	Text   string
}

// General reports whether the instructions are for the whole repo.
func (i Instruction) General() bool { return i.Folder == "" && len(i.Globs) == 0 }

var guideNames = []string{"agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md"}

// isGuide reports whether a file, in whichever folder, holds instructions for that folder.
func isGuide(name string) bool {
	return strings.HasSuffix(name, "d") && slices.Contains(guideNames, strings.ToLower(path.Base(name))) && !isDocumentation(name)
}

// isDocumentation tells a page such as docs/agents.md, which is about agents, from an AGENTS.md, which is for them.
// Only at the repo's top does the letter case not matter.
func isDocumentation(name string) bool {
	base := path.Base(name)
	return base != name && base[0] >= 'a'
}

// readInstructions reads the instruction files, each followed by those that it imports. The general ones come first.
func (r *reader) readInstructions() {
	var guides []string
	for _, name := range r.paths {
		inSkill := strings.Contains("/"+name, "/skills/") && strings.HasPrefix(name, ".")
		if isGuide(name) && !isThirdParty(name) && !inSkill {
			guides = append(guides, name)
		}
	}
	slices.SortStableFunc(guides, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	if len(guides) > maxItems {
		r.notice("The repo has more than %d instruction files, and only the %[1]d nearest to its top are used.", maxItems)
		guides = guides[:maxItems]
	}
	for _, name := range guides {
		r.addInstruction(Instruction{Path: name, Folder: folderOf(name)}, 0)
	}

	rules := r.matching("rule files", ".claude/rules/**/*.md", ".github/copilot-instructions.md", ".github/instructions/**/*.instructions.md",
		".cursorrules", ".cursor/rules/**/*.mdc")
	for _, name := range rules {
		r.addInstruction(Instruction{Path: name}, 0)
	}

	rank := func(i Instruction) int {
		if i.General() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(r.setup.Instructions, func(a, b Instruction) int { return rank(a) - rank(b) })
}

// folderOf returns the folder that a guide is for, or "" for the whole repo. One in an agent's own folder is for the folder above.
func folderOf(guide string) string {
	folder := path.Dir(guide)
	if slices.Contains([]string{".claude", ".codex", ".gemini"}, path.Base(folder)) {
		folder = path.Dir(folder)
	}
	if folder == "." {
		return ""
	}
	return folder
}

// addInstruction reads a file, and then its imports. It skips a text that is there already, as a CLAUDE.md is that links to AGENTS.md.
func (r *reader) addInstruction(instruction Instruction, depth int) (found bool) {
	text, found := r.text(instruction.Path)
	if !found {
		return false
	}
	head, body := splitHeader(text)
	instruction.Text = body
	if globs := slices.Concat(head.list("paths"), head.list("globs"), head.list("applyTo")); len(globs) > 0 && head.text("alwaysApply") != "true" {
		instruction.Globs = globs
	}

	repeats := slices.ContainsFunc(r.setup.Instructions, func(known Instruction) bool {
		sameScope := known.Folder == instruction.Folder && slices.Equal(known.Globs, instruction.Globs)
		return known.Text == body && (sameScope || known.General())
	})
	if body == "" || repeats || len(r.setup.Instructions) >= 2*maxItems {
		return true
	}
	r.setup.Instructions = append(r.setup.Instructions, instruction)

	for _, target := range imports(body) {
		r.addImport(instruction, target, depth+1)
	}
	return true
}

func (r *reader) addImport(from Instruction, target string, depth int) {
	imported := from
	imported.Path = path.Join(path.Dir(from.Path), target)
	switch {
	case strings.HasPrefix(target, "~") || path.IsAbs(target) || strings.HasPrefix(imported.Path, "../"):
		r.notice("%s imports %s, which is outside the repo and is left out.", from.Path, target)
	case depth > maxImportDepth:
		r.notice("%s imports %s, which is left out: imports nest %d deep at most.", from.Path, target, maxImportDepth)
	case !r.addInstruction(imported, depth) && strings.HasSuffix(target, ".md"):
		// Any other word after an @ is more likely a person or a package than a missing file.
		r.notice("%s imports %s, which is not committed.", from.Path, target)
	}
}

// maxImports is how many imports of one file are followed.
const maxImports = 100

var (
	codeInMarkdown = regexp.MustCompile("(?s)```.*?```|~~~.*?~~~|`[^`\n]*`")
	importSyntax   = regexp.MustCompile(`(?:^|[\s(])@([\w.~/][^\s)]*)`)
)

// imports returns the paths that a text brings in as @path. As in Claude Code, one inside code does not count.
func imports(text string) []string {
	var targets []string
	for _, groups := range importSyntax.FindAllStringSubmatch(codeInMarkdown.ReplaceAllString(text, " "), maxImports) {
		target, _, _ := strings.Cut(groups[1], "#")
		if target = strings.TrimRight(target, ".,;:!?*"); target != "" {
			targets = append(targets, target)
		}
	}
	return targets
}
