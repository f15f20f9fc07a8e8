package agentsetup

import (
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

type commit map[string]string

func (c commit) Paths() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return !Wanted(name) })
}

func (c commit) Read(name string) ([]byte, error) {
	if text, found := c[name]; found {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func read(t *testing.T, files commit) Setup {
	t.Helper()
	setup, err := Read(files)
	if err != nil {
		t.Fatal(err)
	}
	return setup
}

var everything = commit{
	"CLAUDE.md":                    "Top. See @docs/style.md, and not `@docs/code.md`.\n",
	"AGENTS.md":                    "Agents.\n",
	"docs/style.md":                "Style. @../CLAUDE.md\n",
	"docs/code.md":                 "Never.\n",
	"docs/agents.md":               "Never.\n",
	"node_modules/x/AGENTS.md":     "Never.\n",
	"pkg/AGENTS.md":                "Nested.\n",
	".claude/rules/go.md":          "---\npaths: **/*.{go,mod}, Makefile\n---\nGo.\n",
	".claude/skills/cut/SKILL.md":  "---\nname: cut\ndescription: Use when: releasing\n---\nRun scripts/tag.sh.\n",
	".claude/commands/git/ship.md": "Ship $1 to $2.\n",
	".claude/agents/scout.md":      "---\nname: scout\ntools: Read, Grep\n---\nLook.\n",
	".claude/settings.json": `{ // comments are common
		"env": {"DEBUG": 1}, "permissions": {"deny": ["Read(./.env)"], "allow": ["Bash"]},
		"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]},}`,
	".mcp.json":      `{"mcpServers": {"my.docs": {"url": "https://docs.test/mcp"}, "off": {"command": "x", "disabled": true}}}`,
	".dispatch.yaml": "services:\n  web: {run: npm start, port: 3000}\n  worker: npm run work\n",
}

func TestEveryKindOfFileIsRead(t *testing.T) {
	setup := read(t, everything)
	var instructions []string
	for _, i := range setup.Instructions {
		instructions = append(instructions, fmt.Sprint(i.Path, i.Folder, i.Globs))
	}
	got := fmt.Sprint(instructions, setup.Skills[0].Description, setup.Commands[0].Name, setup.Commands[0].Invocation(`"the app" staging`),
		setup.Subagents[0].MayWrite(), setup.Env, len(setup.Rules), setup.Hooks[0].Command, slices.Collect(maps.Keys(setup.MCP)), len(setup.File.Services), setup.Notices)
	want := fmt.Sprint([]string{"AGENTS.md[]", "CLAUDE.md[]", "docs/style.md[]", "pkg/AGENTS.mdpkg[]", ".claude/rules/go.md[**/*.{go,mod} Makefile]"},
		"Use when: releasing", "git:ship", "Ship the app to staging.", false, map[string]string{"DEBUG": "1"}, 1, "make lint", []string{"my_docs"}, 2, []string{})
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFilesFromWindowsGiveTheSame(t *testing.T) {
	messy := commit{}
	for name, text := range everything {
		messy[name] = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	}
	if got, want := read(t, messy), read(t, everything); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestWhatIsNotHonouredIsSaid(t *testing.T) {
	for want, files := range map[string]commit{
		"outside the repo":      {"CLAUDE.md": "@~/private.md"},
		"not committed":         {"CLAUDE.md": "@notes.md"},
		"apiKeyHelper":          {".claude/settings.json": `{"apiKeyHelper": "x"}`},
		"cannot be read":        {".mcp.json": "{"},
		"a command or a url":    {".mcp.json": `{"mcpServers": {"x": {}}}`},
		"rename it":             {".dispatch.yml": "setup: make"},
		"TOOL or TOOL(PATTERN)": {".claude/settings.json": `{"permissions": {"deny": ["Read(x"]}}`},
	} {
		if notices := read(t, files).Notices; len(notices) != 1 || !strings.Contains(notices[0], want) {
			t.Errorf("got %q, want %q", notices, want)
		}
	}
}

func TestAMistakeInTheRepoFileIsRefused(t *testing.T) {
	for file, want := range map[string]string{
		"servics: {}":                           "services",
		"services: {a: {port: 3000}}":           "has no command",
		"services: {a: {run: x, port: 80}}":     "80",
		"env: {HTTP_PROXY: x}":                  "HTTP_PROXY",
		"mcp: {dispatch: {command: x}}":         "choose another",
		"limits: {memory: 1MB}":                 "no agent starts",
		strings.Repeat("# a comment\n", 30_000): "over the limit",
	} {
		if _, err := Read(commit{".dispatch.yaml": file}); !run.IsInvalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", file, err, want)
		}
	}
}
