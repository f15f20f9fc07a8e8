package claude_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/claude"
	"github.com/dispatch/dispatch/internal/core/run"
)

func testLaunch() adapter.Launch {
	return adapter.Launch{
		RunID: "run-1", Dir: "/space/repo", Home: "/home/agent", ConfigDir: "/config",
		Model: "anthropic/claude-test", System: "the system prompt",
		Gateway: "http://127.0.0.1:7000", Token: "the-token", ServerTools: []string{"ask_user"},
	}
}

// install writes a script at path under a new folder, and makes it the only claude on the PATH.
func install(t *testing.T, path, script string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	bin, program := t.TempDir(), filepath.Join(root, path)
	if err := errors.Join(err,
		os.MkdirAll(filepath.Dir(program), 0o700),
		os.WriteFile(program, []byte("#!/bin/sh\n"+script+"\n"), 0o700),
		os.Symlink(program, filepath.Join(bin, "claude")),
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	return program
}

const current = "echo '2.1.358 (Claude Code)'"

func process(t *testing.T, launch adapter.Launch) adapter.Process {
	t.Helper()
	p, err := claude.Adapter{}.Process(launch)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func wantInvalid(t *testing.T, launch adapter.Launch, parts ...string) {
	t.Helper()
	_, err := claude.Adapter{}.Process(launch)
	if _, ok := errors.AsType[*run.InvalidError](err); !ok {
		t.Fatalf("got %v, want an InvalidError", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func TestProcessRefuses(t *testing.T) {
	for script, cause := range map[string]string{
		"echo '2.1.99 (Claude Code)'":  "needs 2.1.358 or later",
		"echo '1.9.999 (Claude Code)'": "needs 2.1.358 or later",
		"echo '2026.1.0 linux-x64'":    "is not Claude Code",
		"exit 3":                       "exit status 3",
	} {
		t.Run(script, func(t *testing.T) {
			install(t, "claude", script)
			wantInvalid(t, testLaunch(), cause, "npm install")
		})
	}
	t.Run("missing", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		wantInvalid(t, testLaunch(), "needs Claude Code", "npm install")
	})
	t.Run("provider", func(t *testing.T) {
		wantInvalid(t, adapter.Launch{Model: "openai/gpt"}, "openai/gpt", "anthropic/NAME")
	})
}

func TestVersionIsCheckedOncePerFileWithNoEnvironment(t *testing.T) {
	t.Setenv("MARKER", "leaked")
	program := install(t, "claude", `echo "ran$MARKER" >>"$0.log"; echo '2.10.0 (Claude Code)'`)
	process(t, testLaunch())
	process(t, testLaunch())
	if log, err := os.ReadFile(program + ".log"); string(log) != "ran\n" {
		t.Errorf("log = %q, %v", log, err)
	}
	if err := os.WriteFile(program, []byte("#!/bin/sh\necho '2.0.0 (Claude Code)'"), 0o700); err != nil {
		t.Fatal(err)
	}
	wantInvalid(t, testLaunch(), "2.0.0")
}

func TestMountsOnlyTheInstallation(t *testing.T) {
	for path, inside := range map[string]string{
		"lib/node_modules/@anthropic-ai/claude-code/bin/claude.exe": "/bin/claude.exe",
		"home/claude": "",
	} {
		program := install(t, path, current)
		p := process(t, testLaunch())
		if want := strings.TrimSuffix(program, inside); p.Argv[0] != program || !slices.Equal(p.Mounts, []string{want}) {
			t.Errorf("runs %s with %v, want %s with %s", p.Argv[0], p.Mounts, program, want)
		}
	}
}

func TestProcessFollowsTheLaunch(t *testing.T) {
	install(t, "claude", current)
	for name, c := range map[string]struct {
		change func(*adapter.Launch)
		want   []string
		absent string
	}{
		"fresh": {func(*adapter.Launch) {}, []string{
			"--session-id=run-1", "--model=claude-test", "--setting-sources=", "--strict-mcp-config",
			"--tools=Bash,Read,Glob,Grep,Write,Edit,NotebookEdit,WebFetch,Agent", "CLAUDE_CONFIG_DIR=/home/agent/.claude",
			"ANTHROPIC_API_KEY=the-token", "ANTHROPIC_BASE_URL=http://127.0.0.1:7000/anthropic",
		}, "OAUTH"},
		"resumed":      {func(l *adapter.Launch) { l.Resume = "old" }, []string{"--resume=old"}, "--session-id"},
		"subscription": {func(l *adapter.Launch) { l.Subscription = true }, []string{"CLAUDE_CODE_OAUTH_TOKEN=the-token"}, "API_KEY"},
		"read-only":    {func(l *adapter.Launch) { l.ReadOnly = true }, []string{"--tools=Bash,Read,Glob,Grep,WebFetch,Agent"}, "Edit"},
		"no shell":     {func(l *adapter.Launch) { l.ReadOnly, l.NoShell = true, true }, []string{"--tools=Read,Glob,Grep,WebFetch,Agent"}, "Bash,"},
	} {
		t.Run(name, func(t *testing.T) {
			launch := testLaunch()
			c.change(&launch)
			p := process(t, launch)
			all := slices.Concat(p.Argv[1:], p.Env)
			for _, want := range c.want {
				if !slices.Contains(all, want) {
					t.Errorf("%s is missing from %q", want, all)
				}
			}
			if strings.Contains(strings.Join(all, " "), c.absent) {
				t.Errorf("%s is in %q", c.absent, all)
			}
		})
	}
}

func TestPromptAndTokenStayOutOfArgv(t *testing.T) {
	install(t, "claude", current)
	launch := testLaunch()
	p := process(t, launch)
	if argv := strings.Join(p.Argv, " "); strings.Contains(argv, launch.Token) || strings.Contains(argv, launch.System) {
		t.Errorf("argv = %s", argv)
	}
	const mcp = `{"mcpServers":{"dispatch":{"type":"http","url":"http://127.0.0.1:7000/mcp",` +
		`"headers":{"Authorization":"Bearer the-token"},"alwaysLoad":true}}}`
	if string(p.Files["mcp.json"]) != mcp || string(p.Files["system.md"]) != launch.System {
		t.Errorf("files = %s", p.Files)
	}
}
