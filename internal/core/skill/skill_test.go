package skill_test

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/skill"
	"github.com/dispatch/dispatch/internal/core/team"
)

const (
	file   = "skills/folder/SKILL.md"
	sample = "---\nname: review\ndescription: >\n  Review a\n  café.\nlicense: MIT\nmetadata:\n  name: other\n---\n\n# Steps\n\n---\n  Read.\n"
)

func TestHoweverItIsSaved(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	want := team.Skill{Name: "review", Description: "Review a café.", Body: "# Steps\n\n---\n  Read."}
	for name, text := range map[string]string{
		"LF": sample, "CRLF": crlf, "BOM": "\uFEFF" + sample, "both": "\uFEFF" + crlf, "UTF-16": wide,
		"blank lines": "\n\n" + sample + "\n\n", "trailing spaces": strings.ReplaceAll(sample, "\n", " \t\n"),
		"letter case": strings.Replace(sample, "name: review", "Name: Review", 1),
	} {
		if got, err := skill.Parse(file, []byte(text)); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestName(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{file, "Do it.", "folder"},
		{file, "---\n---\nDo it.", "folder"},
		{file, "---\nname:\ndescription: x\n---\nDo it.", "folder"},
		{file, "---\nname: PDF Forms\n---\nDo it.", "pdf-forms"},
		{"skills/deploy.md", "Do it.", "deploy"},
	} {
		if got, err := skill.Parse(c.file, []byte(c.text)); err != nil || got.Name != c.want || got.Body != "Do it." {
			t.Errorf("%q: got %+v, %v", c.text, got, err)
		}
	}
}

func TestErrorsNameFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"---\nname: a\ndescription: Use when: asked\n---\nx": ":3: not valid YAML",
		"\n---\nname: a\nx":                   ":2: the header never ends",
		"---\nname: a\nName: b\n---\nx":       ":3: the name is given twice",
		"---\ndescription: [a]\n---\nx":       ":2: the description must be text",
		"---\nname:a\n---\nx":                 ":2: the header holds no keys",
		"---\n\nname: ../a\n---\nx":           `:3: "../a" cannot be a skill's name`,
		"---\nname: a\n---\n":                 ":2: skill a has no body",
		"---\nname: a\n---\ncaf\xe9":          ":4: this line is not UTF-8",
		strings.Repeat("x", skill.MaxBytes+1): ":1: the skill is over the limit of 256 KiB",
	} {
		_, err := skill.Parse(file, []byte(text))
		if _, invalid := errors.AsType[*run.InvalidError](err); !invalid || !strings.HasPrefix(err.Error(), file+want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}
