package acpagent

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestResolve(t *testing.T) {
	for command, want := range map[string]Agent{
		"codex":           {Codex, []string{"codex-acp"}, []run.Provider{run.OpenAI}},
		"/opt/gemini -d":  {Gemini, []string{"/opt/gemini", "--acp", "-d"}, []run.Provider{run.Gemini}},
		"opencode acp":    {OpenCode, []string{"opencode", "acp"}, allProviders},
		"/opt/claude":     {"", []string{"/opt/claude"}, allProviders},
		"python agent.py": {"", []string{"python", "agent.py"}, allProviders},
		"":                {"", nil, allProviders},
	} {
		if diff := cmp.Diff(want, Resolve(strings.Fields(command))); diff != "" {
			t.Errorf("%q (-want +got):\n%s", command, diff)
		}
	}
}
