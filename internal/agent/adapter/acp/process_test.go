package acp_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/acp"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o700))
}

// install lays out stand-ins as npm would, puts them alone on the PATH, and returns their node_modules.
func install(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	modules := filepath.Join(dir, "node_modules")
	for _, name := range []string{"claude-agent-acp", "opencode", "gemini", "codex-acp", "other"} {
		program := filepath.Join(modules, name, "node_modules", name, "cli")
		write(t, program, "#!/bin/sh\necho \"started trust=$GEMINI_CLI_TRUST_WORKSPACE\"\n")
		must(t, os.Symlink(program, filepath.Join(dir, name)))
	}
	write(t, codexManifest(modules), `{"name": "@agentclientprotocol/codex-acp", "version": "2.100.0"}`)
	t.Setenv("PATH", dir)
	return modules
}

func codexManifest(modules string) string {
	return filepath.Join(modules, "codex-acp", "node_modules", "package.json")
}

func TestAnotherBridgeToCodexIsRefused(t *testing.T) {
	modules := install(t)
	for _, manifest := range []string{
		`{"name": "@zed-industries/codex-acp", "version": "9.0.0"}`, `{"name": "@agentclientprotocol/codex-acp", "version": "2.9.0"}`, "",
	} {
		write(t, codexManifest(modules), manifest)
		if _, err := (acp.Adapter{}).Process(launch("codex")); !run.IsInvalid(err) || !strings.Contains(err.Error(), "npm install -g @agentclientprotocol/codex-acp") {
			t.Errorf("%s: got %v", manifest, err)
		}
	}
}

func TestProcessNamesTheRemedy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	wrongModel := launch("codex")
	wrongModel.Model = "anthropic/m"
	for remedy, l := range map[string]adapter.Launch{
		"claude, opencode, gemini, codex":   launch(),
		"npm install -g @google/gemini-cli": launch("gemini"),
		"on the server's PATH":              launch("other", "--acp"),
		"relative path":                     launch("./other"),
		"openai/NAME":                       wrongModel,
	} {
		var invalid *run.InvalidError
		if _, err := (acp.Adapter{}).Process(l); !errors.As(err, &invalid) || !strings.Contains(invalid.Message, remedy) {
			t.Errorf("want an InvalidError with %q, got %v", remedy, err)
		}
	}
}

func TestProcess(t *testing.T) {
	modules := install(t)
	for name, want := range map[string]string{
		"claude": "ANTHROPIC_BASE_URL=http://gateway/anthropic", "opencode": "ANTHROPIC_API_KEY=run-token",
		"gemini": "GOOGLE_GEMINI_BASE_URL=http://gateway/gemini", "codex": "OPENAI_BASE_URL=http://gateway/openai/v1",
		"other": "ANTHROPIC_MODEL=m",
	} {
		l := launch(name)
		p, err := acp.Adapter{}.Process(l)
		must(t, err)
		if !slices.Contains(p.Env, want) || !slices.Equal(p.Mounts, []string{modules}) || p.SteersMidTurn {
			t.Errorf("%s: want %s and the mount %s in %+v", name, want, modules, p)
		}
		if argv := strings.Join(p.Argv, " "); strings.Contains(argv, l.Token) || strings.Contains(argv, l.System) {
			t.Errorf("%s: the token or the prompt is in %s", name, argv)
		}
	}
}

func TestAPresetIsKnownByItsProgram(t *testing.T) {
	if got := acpagent.Resolve([]string{"/opt/bin/codex-acp", "-c", "a=b"}).Providers; !slices.Equal(got, []run.Provider{run.OpenAI}) {
		t.Errorf("codex-acp speaks %v", got)
	}
	install(t)
	for _, command := range [][]string{{"opencode"}, {"opencode", "acp"}} {
		p, err := acp.Adapter{}.Process(launch(command...))
		must(t, err)
		if slices.Index(p.Argv, "acp") != len(p.Argv)-1 {
			t.Errorf("%v starts %v", command, p.Argv)
		}
	}
}

func TestARepoDoesNotConfigureItsAgent(t *testing.T) {
	path := os.Getenv("PATH")
	install(t)
	for _, tc := range []struct{ agent, file, text, want string }{
		{"gemini", ".gemini/styleguide.md", "", "started trust=true"},
		{"gemini", ".gemini/settings.json", "{}", "started trust=false"},
		{"opencode", "opencode.json", `{"model": "a/b"}`, "started"},
		{"opencode", "opencode.json", `{"plugin": ["a"]}`, "did not start: this repo has OpenCode plugins"},
		{"opencode", ".opencode/plugins/a.ts", "", "did not start: this repo has OpenCode plugins"},
		{"codex", ".codex/config.toml", "", "started"},
	} {
		l := launch(tc.agent)
		l.Dir, l.Home, l.ConfigDir = t.TempDir(), t.TempDir(), t.TempDir()
		write(t, filepath.Join(l.Dir, tc.file), tc.text)
		p, err := acp.Adapter{}.Process(l)
		must(t, err)
		for name, text := range p.Files {
			write(t, filepath.Join(l.ConfigDir, name), string(text))
		}
		cmd := exec.CommandContext(t.Context(), p.Argv[0], p.Argv[1:]...)
		cmd.Dir, cmd.Env = l.Dir, append([]string{"PATH=" + path, "HOME=" + l.Home}, p.Env...)
		output, err := cmd.CombinedOutput()
		if _, log := drive(l, output); !strings.Contains(log, tc.want) || (err == nil) != strings.Contains(log, "started") {
			t.Errorf("%s with %s (%v): want %q in:\n%s", tc.agent, tc.file, err, tc.want, log)
		}
	}
}
