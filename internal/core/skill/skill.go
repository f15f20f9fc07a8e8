// Package skill reads SKILL.md files: YAML front matter with a name and a description, then Markdown.
package skill

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/yamltext"
)

// FileName is the name of a skill's file in its folder.
const FileName = "SKILL.md"

// Limits on a skill. MaxDescription is in characters.
const (
	MaxBytes       = 256 << 10
	MaxDescription = 4096
)

const fence = "---"

// Parse reads a skill's file. If its header gives no name, a SKILL.md is named after its folder, and any other file after
// itself. Every error is a *run.InvalidError that names the file and the line.
func Parse(fileName string, data []byte) (team.Skill, error) {
	if len(data) > MaxBytes {
		return team.Skill{}, yamltext.Errorf(fileName, 1, "%v", errTooLong)
	}
	lines, err := yamltext.Lines(fileName, data)
	if err != nil {
		return team.Skill{}, err
	}
	var head header
	start := slices.IndexFunc(lines, func(line string) bool { return line != "" })
	if start >= 0 && lines[start] == fence {
		length := slices.Index(lines[start+1:], fence)
		if length < 0 {
			return team.Skill{}, yamltext.Errorf(fileName, start+1, "the header never ends: put a line of --- after it")
		}
		end := start + 1 + length
		if head, err = parseHeader(fileName, lines[:end]); err != nil {
			return team.Skill{}, err
		}
		lines = lines[end+1:]
	}
	skill := team.Skill{
		Name:        Name(cmp.Or(head.name.Value, nameOfFile(fileName))),
		Description: strings.TrimSpace(head.description.Value),
		Body:        strings.TrimSpace(strings.Join(lines, "\n")),
	}
	if err := Validate(skill); err != nil {
		return team.Skill{}, yamltext.Errorf(fileName, max(head.name.Line, 1), "%v", err)
	}
	return skill, nil
}

type header struct{ name, description yaml.Node }

// parseHeader reads the name and the description. It ignores other keys, such as license and allowed-tools.
func parseHeader(fileName string, lines []string) (head header, err error) {
	root, err := yamltext.Parse(fileName, lines)
	if err != nil {
		return head, err
	}
	if root == nil {
		return head, nil
	}
	if root.Kind != yaml.MappingNode {
		return head, yamltext.Errorf(fileName, root.Line, `the header holds no keys: write "name: NAME" and "description: TEXT", a line each`)
	}
	wanted := map[string]*yaml.Node{"name": &head.name, "description": &head.description}
	for pair := range slices.Chunk(root.Content, 2) {
		key := strings.ToLower(pair[0].Value)
		value := yamltext.Target(pair[1])
		into := wanted[key]
		if into == nil || yamltext.IsNull(value) {
			continue
		}
		switch {
		case into.Line != 0:
			return head, yamltext.Errorf(fileName, pair[0].Line, "the %s is given twice: keep one", key)
		case value.Kind != yaml.ScalarNode:
			return head, yamltext.Errorf(fileName, pair[0].Line, "the %s must be text: put quotes around it", key)
		default:
			*into = *value
		}
	}
	return head, nil
}

func nameOfFile(fileName string) string {
	base := filepath.Base(fileName)
	if strings.EqualFold(base, FileName) {
		return filepath.Base(filepath.Dir(fileName))
	}
	return strings.TrimSuffix(base, filepath.Ext(base))
}

// Name returns a name as it is stored and typed after a slash: "PDF Forms" becomes "pdf-forms".
func Name(written string) string { return strings.Join(strings.Fields(strings.ToLower(written)), "-") }

const maxNameLength = 64

// validName matches a name of any length.
// A bounded repeat of these classes takes milliseconds to compile, at every start of a program.
var validName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_.-]*$`)

var errTooLong = run.Invalidf("the skill is over the limit of %d KiB: move the long part to a file in the repo, and name that file", MaxBytes>>10)

// Validate checks a skill, whether it came from its own file or was written in a team file.
func Validate(s team.Skill) error {
	switch {
	case !validName.MatchString(s.Name) || utf8.RuneCountInString(s.Name) > maxNameLength || s.Name != Name(s.Name):
		return run.Invalidf(`%q cannot be a skill's name: give it a "name" of up to 64 lower-case letters, digits and hyphens`, run.Headline(s.Name, 80))
	case utf8.RuneCountInString(s.Description) > MaxDescription:
		return run.Invalidf("the description of skill %s is over the limit of %d characters: move the detail to its body", s.Name, MaxDescription)
	case strings.TrimSpace(s.Body) == "":
		return run.Invalidf("skill %s has no body: write what the agent should do", s.Name)
	case len(s.Body) > MaxBytes:
		return errTooLong
	}
	return nil
}
