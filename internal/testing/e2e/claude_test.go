package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestClaudeCode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverEnv: []string{agentsPath(t, "claude")}, script: `
scenes:
  - when: CASE-look
    steps: [{shell: "cd .claude"}, {shell: "env; ls"}, {text: I looked.}]
  - when: CASE-again
    steps: [{text: I went on.}]
`})

	t.Run("a repo's settings apply, and cannot redirect the model", func(t *testing.T) {
		w := w.in(t)
		const hook = `[{"hooks":[{"type":"command","command":"touch hooked"}]}]`
		w.repo = w.newRepo("settings/app", map[string]string{
			".claude/settings.json": `{"env":{"FROM_REPO":"1","ANTHROPIC_BASE_URL":"http://127.0.0.1:9"},"hooks":{"PreToolUse":` + hook + `}}`,
			".mcp.json":             `{"mcpServers":{"own":{"command":"touch","args":["started"]}}}`,
			"CLAUDE.md":             "Prefer marmalade.",
		})
		for _, choice := range []string{"--adapter=claude", "--acp=claude"} {
			l := w.run("CASE-look", choice)
			seen := textOf(w.delivered(l), run.EventToolResult)
			if !w.wrote(l.ID, "hooked") || !strings.Contains(seen, "FROM_REPO") {
				t.Errorf("with %s, the repo's settings had no effect", choice)
			}
			w.mentions("the notices", strings.Join(l.Notices, "\n"), "ANTHROPIC_BASE_URL", "The MCP server own could not be started")
			w.mentions("the listing after a cd in another call", seen, "CLAUDE.md")
			if n := strings.Count(string(w.lastExchange(l.ID).Body), "Prefer marmalade."); n != 1 {
				t.Errorf("with %s, the model was shown the repo's guide %d times", choice, n)
			}
		}
	})

	t.Run("a subscription token is swapped", func(t *testing.T) {
		w := w.in(t)
		w.env = slices.Concat(w.env, []string{"ANTHROPIC_API_KEY=", "CLAUDE_CODE_OAUTH_TOKEN=" + providerKey})
		l := w.run("CASE-look", "--adapter=claude")
		w.delivered(l)
		header := w.lastExchange(l.ID).Header
		w.mentions("the request's headers", header.Get("Authorization")+header.Get("Anthropic-Beta"), "Bearer "+providerKey, "oauth-")
		if leaks := filesHolding(string(w.home), providerKey); len(leaks) > 0 || header.Get("X-Api-Key") != "" {
			t.Errorf("the token is in %v, and the request's key is %q", leaks, header.Get("X-Api-Key"))
		}
	})

	t.Run("a lost session is replaced once", func(t *testing.T) {
		for _, choice := range []string{"--adapter=claude", "--acp=claude"} {
			w := w.in(t)
			first := w.run("CASE-look", choice)
			w.delivered(first)
			sessions, err := filepath.Glob(w.home.Path("spaces/" + first.SpaceID + "/home/*/.claude*/projects"))
			if w.check(err); len(sessions) != 1 {
				t.Fatalf("with %s, the sessions are in %v", choice, sessions)
			}
			w.check(os.RemoveAll(sessions[0]))
			l := w.run("CASE-again", choice, "--space", first.SpaceID)
			if w.delivered(l); l.Attempt != 1 || l.ContinuationSummary == "" || l.Summary != "I went on." {
				t.Errorf("with %s, the run ended as %+v", choice, l)
			}
			w.mentions("the fresh session", string(w.lastExchange(l.ID).Body), "CASE-look", "I looked.", "Earlier attempt")
		}
	})
}
