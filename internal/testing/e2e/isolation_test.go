package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

const marker = "marker-90d1c7b3"

func TestServerEnvironmentStaysOutside(t *testing.T) {
	t.Parallel()
	for _, sandbox := range []string{"auto", "off"} {
		t.Run("sandbox-"+sandbox, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{
				script: `scenes: [{steps: [{shell: "env; tr '\\0' '\\n' < /proc/$PPID/environ"}]}]`, serverKey: true,
				serverEnv: []string{
					"DISPATCH_SANDBOX=" + sandbox, "DATABASE_URL=" + marker, "GH_TOKEN=" + marker, "CLAUDECODE=" + marker, "TEMPORAL_ADDRESS=" + marker,
				},
			})
			l := w.run("print the environment")
			printed := textOf(w.delivered(l), run.EventToolResult)
			for _, want := range []string{
				"DISPATCH_WAKE_REASON=userMessage", "DISPATCH_RUN_ID=" + l.ID, "DISPATCH_AGENT_ID=" + l.AgentID, "DISPATCH_WORKSPACE_ID=" + l.WorkspaceID,
				"DISPATCH_SPACE_ID=" + l.SpaceID, "DISPATCH_MESSAGE_ID=" + l.MessageID, "GIT_COMMITTER_NAME=Dev (agent)",
			} {
				w.contains(printed, want)
			}
			w.contains(l.CredentialSource, "server")
			// The folder holds the events, the journal, the log and Temporal's own database.
			for _, secret := range []string{marker, providerKey} {
				if found := filesHolding(w.dir, secret); len(found) > 0 || strings.Contains(printed, secret) {
					t.Errorf("%s has leaked, into %v", secret, found)
				}
			}
		})
	}
}

func TestSandboxHidesTheHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `scenes: [{when: look, steps: [{shell: sh look.sh}]}, {steps: [{shell: echo other > other}]}]`})
	other := w.run("another space")
	hidden := []string{
		w.write("user/.ssh/id", marker), w.home.Path("token"), w.home.Path("secret"), w.home.Path("dispatch.db"),
		filepath.Join(w.repo, "README.md"), filepath.Join(w.treeOf(other.ID), "other"), other.LogPath,
	}
	for _, path := range hidden {
		if _, err := os.Stat(path); err != nil {
			t.Fatal(err)
		}
	}
	w.write("user/app/look.sh", "for path in "+strings.Join(hidden, " ")+`; do
		[ -e $path ] && echo SEEN $path; done
		(echo x >> `+w.repo+`/README.md) 2>/dev/null
		cat /proc/*/environ | grep -c sk-test; echo looked`)
	before, _ := fingerprint(w.repo)

	printed := textOf(w.delivered(w.run("look", "--include-changes")), run.EventToolResult)
	if w.contains(printed, "0\nlooked"); strings.Contains(printed, "SEEN") {
		t.Errorf("the agent saw the host:\n%s", printed)
	}
	if after, _ := fingerprint(w.repo); after != before {
		t.Error("the source has changed")
	}
}

func TestNoSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{unstarted: true})
	broken := filepath.Dir(w.write("broken/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n"))
	w.env = append(w.env, strings.Replace(w.env[0], "PATH=", "PATH="+broken+":", 1))

	refused := w.try("run", "hello")
	w.contains(refused.stderr, "--sandbox off")
	// That started the server, which must not have kept the shell's key.
	w.env = append(w.env, "ANTHROPIC_API_KEY=")
	doctor := w.try("doctor")
	w.mentions("doctor", doctor.stdout, "✗ sandbox", "✗ keys")
	if refused.status == 0 || doctor.status == 0 || len(get[[]run.Log](w, "runs")) > 0 {
		t.Errorf("a host with no sandbox must refuse to dispatch: %+v", refused)
	}
	if status, answer := w.probe("", "/readyz"); status != 503 || answer != "" {
		t.Errorf("/readyz answers %d %q", status, answer)
	}

	// Only the demo goes on, and says so.
	demo := w.try("demo")
	servers, _ := filepath.Glob(w.home.Path("demo-*/server"))
	for _, dir := range servers {
		down := w.command("dispatch", "down")
		down.Env = append(down.Env, "DISPATCH_HOME="+dir)
		w.must(down)
	}
	w.contains(demo.stderr, "The demo alone goes on without")
	w.contains(demo.stderr, "✓ delivered")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverKey: true})
	o := w.try("demo")
	w.contains(o.stderr, "the model is scripted")
	w.contains(o.stderr, "✓ delivered · 1 file changed")
	results := textOf(w.delivered(get[[]run.Log](w, "runs")[0]), run.EventToolResult)
	w.contains(results, "FAIL  Hello, World!")
	w.contains(results, "ok    Hello, World!")
}
