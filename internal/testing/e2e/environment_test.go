package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

var markerSecrets = map[string]string{"APP_TOKEN": "marker-app-5d1e7c", "VAULT_KEY": "marker-vault-93ab02", "TRACKER_TOKEN": "marker-tracker-77f4c1"}

// serveTracker starts a remote MCP server that wants a token, and returns its URL.
func serveTracker(t *testing.T) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "tracker"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "open_bugs"}, func(_ context.Context, request *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Seven bugs for " + request.Extra.Header.Get("Authorization")}}}, nil, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+markerSecrets["TRACKER_TOKEN"] {
			http.Error(w, "no token", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { site.CloseClientConnections(); site.Close() })
	return site.URL
}

// webApp makes the repo of testdata/webapp, and puts its secrets in the CLI's environment.
func (w *world) webApp() {
	postgres := w.must(w.command(testenv.Tool(w.t, "pg_config"), "--bindir"))
	fill := strings.NewReplacer("PGBIN", postgres, "TRACKER_URL", serveTracker(w.t))
	files := map[string]string{}
	for _, name := range []string{".dispatch.yaml", "server.js", "test.js"} {
		content, err := os.ReadFile(filepath.Join("testdata", "webapp", name))
		w.check(err)
		files[name] = fill.Replace(string(content))
	}
	w.repo = w.newRepo("web/app", files)
	for name, value := range markerSecrets {
		w.env = append(w.env, name+"="+value)
	}
}

// previewOf starts `dispatch preview`, and returns its URL.
func (w *world) previewOf(id string) string {
	cmd := w.command("dispatch", "preview", id)
	output, err := cmd.StdoutPipe()
	w.check(err)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	w.check(cmd.Start())
	w.t.Cleanup(func() { _ = cmd.Process.Signal(os.Interrupt); _ = cmd.Wait() })
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		_ = cmd.Wait()
		w.t.Fatalf("no preview: %s", &complaints)
	}
	return strings.TrimSpace(address)
}

func TestAWebAppFromOneFile(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "chromium")
	const steps = `
      - shell: node test.js; echo "$APP_TOKEN" | tee token.txt; grep -sl marker-vault /proc/*/environ; env | grep -c -e VAULT_KEY -e TRACKER_TOKEN
      - calls: [{name: everything__echo, arguments: {message: from afar}}, {name: vault__get-env}, {name: tracker__open_bugs}]
      - {shell: "chromium --headless --no-sandbox --disable-background-networking --screenshot=shot.png http://localhost:3000 2>/dev/null", timeoutSeconds: 170}
      - calls: [%s]
      - {text: It works., hold: %s}`
	w := newWorld(t, setup{serverEnv: []string{agentsPath(t, "mcp-server-everything")}, script: `
scenes:
  - when: CASE-builtin
    steps:` + fmt.Sprintf(steps, "{name: read, arguments: {path: shot.png}}", "builtin") + `
  - when: CASE-claude
    steps:` + fmt.Sprintf(steps, "{name: Read, arguments: {file_path: shot.png}}", "claude")})
	w.webApp()
	w.applyTeam(`{network: {deny: ["*.com"]}}`)

	untrusted := w.run("Say hello.")
	w.delivered(untrusted)
	w.mentions("the notices", strings.Join(untrusted.Notices, "\n"), "dispatch trust", "APP_TOKEN", "tracker", "vault")
	w.mentions("what is asked for", w.dispatch("trust", "--yes"), "give the agent the secret APP_TOKEN", "give TRACKER_TOKEN to the MCP server tracker")

	browser := w.newTab()
	for _, adapter := range []string{"builtin", "claude"} {
		id := w.submit("CASE-"+adapter, "--adapter", adapter)
		w.untilEvent(id, run.EventText, "It")
		browser.open(w.previewOf(id))
		browser.sees("h1", "Guests: 2")
		browser.sees("#live", "connected")
		w.model.Release(adapter)

		l := w.wait(id)
		events := w.delivered(l)
		results := textOf(events, run.EventToolResult)
		w.mentions("the results", results, "the tests pass", "\n0", "Echo: from afar", "VAULT_KEY", "Seven bugs for Bearer")
		if strings.Contains(results, "/environ") || strings.Contains(results, "Warning") || len(withCode(events, run.CodeMCPCall)) != 3 || len(l.Notices) > 0 {
			t.Errorf("with %s, the notices are %q and the events:\n%s", adapter, l.Notices, w.dispatch("events", id))
		}
		w.mentions("the model's last request", string(w.lastExchange(id).Body), `"media_type":"image/png"`)
		w.mentions("the service's log", w.dispatch("services", id, "web"), "serving with")

		// After the run, the services start again on a new database.
		browser.open(w.previewOf(id))
		browser.sees("h1", "Guests: 1")

		w.workflowEnd(l)
		kept := w.dispatch("events", id, "--json") + w.history(l.WorkflowID).String() + w.dispatch("diff", id) + w.fetched(id, "token.txt") +
			w.dispatch("services", id, "web") + string(w.lastExchange(id).Body) + w.serverLog()
		for name, value := range markerSecrets {
			leaks := slices.DeleteFunc(filesHolding(string(w.home), value), func(path string) bool { return filepath.Base(path) == "token.txt" })
			if strings.Contains(kept, value) || len(leaks) > 0 {
				t.Errorf("with %s, %s has leaked: %v", adapter, name, leaks)
			}
		}
	}
}

func TestTheReposEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverEnv: []string{agentsPath(t, "claude")}, script: `
scenes:
  - when: CASE-variables
    steps: [{shell: 'echo "$PLAIN $FROM_FILE $DB_PASSWORD $(id -u)"; curl -s "localhost:$HOST_PORT"'}]
  - when: CASE-keep
    steps: [{shell: 'echo "$KEPT" > ~/kept; echo "$KEPT" > .env'}]
  - when: CASE-recall
    steps: [{shell: cat .env}]
  - when: CASE-commit
    steps: [{shell: "echo x > x; git add x; git commit -m x"}]
  - when: CASE-log
    steps: [{text: I saw it.}]
  - when: CASE-extras
    steps:
      - calls: [{name: Skill, arguments: {skill: "repo:release"}}]
      - calls: [{name: Agent, arguments: {subagent_type: scout, description: Look, prompt: CASE-scout}}]
      - calls: [{name: WebFetch, arguments: {url: "https://denied.test/", prompt: Read it}}]
      - text: All three.
  - when: CASE-scout
    steps: [{shell: "echo scouted"}, {shell: "touch denied"}, {text: The scout is back.}]
  - when: Ship it to staging
    steps: [{text: Shipped.}]
`})
	w.dispatch("policy", "set", "touch", "deny")
	together(w, map[string]func(*world){
		"flags give variables, secrets and a port": func(w *world) {
			host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the host") }))
			defer host.Close()
			_, port, _ := net.SplitHostPort(host.Listener.Addr().String())
			file := w.write("vars.env", "\ufeffFROM_FILE='a b'\r\n\r\nDB_PASSWORD=marker-db-4412\r\n")
			l := w.run("CASE-variables", "--env", "PLAIN=$x", "--env", "HOST_PORT="+port, "--env-file", file, "--forward", port)
			w.mentions("the result", textOf(w.delivered(l), run.EventToolResult), "$x a b "+mask.Masked, "from the host")
			if result := textOf(w.events(l.ID), run.EventToolResult); strings.Contains(result, " 0\n") {
				w.t.Errorf("the agent is root: %s", result)
			}
		},
		"a secret stays masked in the space's next run": func(w *world) {
			first := w.run("CASE-keep", "--env-file", w.write("kept.env", "KEPT=marker-kept-81"), "--secret", "KEPT")
			next := w.run("CASE-recall", "--space", first.SpaceID)
			if result := textOf(w.delivered(next), run.EventToolResult); !strings.Contains(result, mask.Masked) || strings.Contains(string(w.lastExchange(next.ID).Body), "marker-kept") {
				w.t.Errorf("the next run saw %q", result)
			}
		},
		"setup streams, files are carried, and a tracked git hook runs": func(w *world) {
			w.repo = w.newRepo("hooks/app", map[string]string{
				".dispatch.yaml":       "setup: echo preparing; cp local.cfg seen\ncarry: [local.cfg]\n",
				".gitignore":           "local.cfg\nseen\n",
				".githooks/pre-commit": "#!/bin/sh\necho refused by the hook; exit 1\n",
			})
			w.write("user/hooks/app/local.cfg", "local")
			w.git(w.repo, "config", "core.hooksPath", ".githooks")
			w.dispatch("trust", "--yes")
			l := w.run("CASE-commit")
			events := w.delivered(l)
			w.mentions("the result", textOf(events, run.EventToolResult), "refused by the hook")
			w.mentions("the setup's output", textOf(withCode(events, run.CodeSetup), run.EventDebug), "preparing")
			if !w.wrote(l.ID, "seen") {
				w.t.Error("the setup command did not see the carried file")
			}
		},
		"a service that fails is reported": func(w *world) {
			w.repo = w.newRepo("broken/app", map[string]string{".dispatch.yaml": "services: {web: {run: 'echo no such module; exit 3', port: 3000}}"})
			l := w.run("CASE-log")
			w.mentions("the report", textOf(withCode(w.delivered(l), run.CodeService), run.EventDebug), "web", "no such module")
			w.mentions("what the agent is told", string(w.lastExchange(l.ID).Body), "no such module")
		},
		"a mistake in the file is refused": func(w *world) {
			w.repo = w.newRepo("typo/app", map[string]string{".dispatch.yaml": "servics: {}"})
			o := w.try("run", "CASE-log")
			w.mentions("the error", o.stdout+o.stderr, ".dispatch.yaml:1", "services", "space refresh")
		},
		"a subfolder and a command are understood": func(w *world) {
			w.repo = w.newRepo("commands/app", map[string]string{"pkg/AGENTS.md": "Use tabs here.", ".claude/commands/ship.md": "Ship it to $1."})
			w.repo = filepath.Join(w.repo, "pkg")
			l := w.run("/ship staging")
			w.mentions("the answer", textOf(w.delivered(l), run.EventText), "Shipped.")
			w.mentions("the request", string(w.lastExchange(l.ID).Body), "Use tabs here.", "in the folder pkg")
		},
		"Claude Code has skills, subagents and web fetch": func(w *world) {
			w.repo = w.newRepo("extras/app", map[string]string{
				".claude/skills/release/SKILL.md": "---\nname: release\ndescription: Cut a release\n---\nTag it with care.",
				".claude/agents/scout.md":         "---\nname: scout\ndescription: Looks around\n---\nYou scout quietly.",
			})
			for _, choice := range []string{"--adapter=claude", "--acp=claude"} {
				l := w.run("CASE-extras", choice)
				events := w.delivered(l)
				w.mentions(choice+"'s results", textOf(events, run.EventToolResult), "scouted", "The scout is back.")
				w.mentions(choice+"'s request", string(w.lastExchange(l.ID).Body), "Tag it with care.")
				w.mentions(choice+"'s violations", textOf(events, run.EventViolation), "denied.test")
				if w.wrote(l.ID, "denied") || len(l.DeniedActions) == 0 || l.Summary != "All three." {
					w.t.Errorf("with %s, the policy did not hold for the subagent:\n%s", choice, w.dispatch("events", l.ID))
				}
			}
		},
	})
}
