package e2e

import (
	"archive/zip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Inside, loopback is the sandbox's own unless a request is sent to the proxy by force.
const networkScript = `
scenes:
  - when: CASE-listed
    steps: [{shell: 'curl -s --noproxy "" $LISTED; curl -s --noproxy "" $LISTED'}]
  - when: CASE-hidden
    steps: [{shell: 'echo ''curl -s --noproxy "" $LISTED'' | sh'}]
  - when: CASE-refused
    steps:
      - shell: 'for i in 1 2 3; do curl -s http://refused.invalid/$i; done; curl -s --noproxy "" $UNLISTED'
      - shell: 'echo ''for i in 1 2; do touch "$FORBIDDEN" 2>/dev/null; done; true'' | sh'
  - when: CASE-install
    steps: [{shell: 'go mod download example.com/tiny@v1.0.0 && cd "$GOMODCACHE/example.com/tiny@v1.0.0" && cat tiny.go && chmod u+w tiny.go && echo package edited >tiny.go && echo changed'}]
  - when: CASE-push
    steps: [{shell: "git commit -q --allow-empty -m Pushed && git push origin HEAD:refs/heads/pushed"}]
`

// mock serves on loopback until the test ends, and returns its URL.
func mock(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

func (w *world) applyTeam(format string, args ...any) {
	w.t.Helper()
	w.dispatch("apply", "-f", w.write("team.yaml", fmt.Sprintf(format, args...)))
}

// inSpaceWith returns the flags for a new space in which a class has the given effect.
func (w *world) inSpaceWith(class, effect string) []string {
	w.t.Helper()
	name := class + "-" + effect
	w.dispatch("space", "new", name)
	w.dispatch("policy", "set", class, effect, "--space", name)
	return []string{"--space", name}
}

func violationsOf(events []run.Event) []run.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e run.Event) bool { return e.Type != run.EventViolation })
}

// networkWorld lists one mock by name, and has another that no request may reach.
func networkWorld(t *testing.T, forbidden string, serverEnv ...string) (w *world, unlisted string) {
	w = newWorld(t, setup{script: networkScript, serverEnv: serverEnv})
	listed := mock(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "a listed page") })
	unlisted = mock(t, func(http.ResponseWriter, *http.Request) { t.Error("a host that is not listed was reached") })
	w.applyTeam("agents: [{name: Dev}]\nnetwork: {allow: [%q]}\nadapters: {builtin: {env: {LISTED: %q, UNLISTED: %q, FORBIDDEN: %q}}}",
		strings.TrimPrefix(listed, "http://"), listed, unlisted, forbidden)
	return w, strings.TrimPrefix(unlisted, "http://")
}

func goMirror(t *testing.T, downloads *atomic.Int32) string {
	return mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimPrefix(r.URL.Path, "/example.com/tiny/@v/v1.0.0") {
		case ".info":
			fmt.Fprint(w, `{"Version":"v1.0.0"}`)
		case ".mod":
			fmt.Fprintln(w, "module example.com/tiny")
		case ".zip":
			downloads.Add(1)
			archive := zip.NewWriter(w)
			if file, err := archive.Create("example.com/tiny@v1.0.0/tiny.go"); err == nil {
				fmt.Fprintln(file, "package tiny")
			}
			_ = archive.Close() // go refuses a broken archive
		default:
			http.NotFound(w, r)
		}
	})
}

func TestNetwork(t *testing.T) {
	t.Parallel()
	var downloads atomic.Int32
	w, unlisted := networkWorld(t, "/usr/forbidden", "GOPROXY="+goMirror(t, &downloads), "GOSUMDB=off", "DISPATCH_OBSERVE_WRITES=true")
	together(w, map[string]func(*world){
		"listed": func(w *world) { w.mentions("the answer", w.results(w.submit("CASE-listed")), "a listed page") },
		"violations": func(w *world) {
			l := w.run("CASE-refused")
			found := violationsOf(w.delivered(l))
			w.mentions("the violations", textOf(found, run.EventViolation), "refused.invalid", unlisted, "network.allow", "/usr/forbidden", "--sandbox off")
			if len(found) != 3 {
				w.t.Errorf("the violations are %+v", found)
			}
		},
		"prompt": func(w *world) {
			id := w.submit("CASE-listed", append(w.inSpaceWith("networkEgress", "prompt"), "--approvals", "wait")...)
			w.mentions("the approval", w.asked(id).Headline(), "127.0.0.1")
			w.dispatch("approve", id)
			w.mentions("the answers", w.results(id), "a listed page\na listed page")
			w.expectAsked(w.events(id), 1)
		},
		"deny": func(w *world) {
			l := w.run("CASE-hidden", w.inSpaceWith("networkEgress", "deny")...)
			w.mentions("the violation", textOf(w.delivered(l), run.EventViolation), "networkEgress")
			if len(l.DeniedActions) != 1 || strings.Contains(w.results(l.ID), "a listed page") {
				w.t.Errorf("denied: %+v; answered: %s", l.DeniedActions, w.results(l.ID))
			}
		},
		"two spaces download a package once, and do not see each other's edits": func(w *world) {
			for range 2 {
				id := w.submit("CASE-install")
				w.mentions("the module", w.results(id), "package tiny", "changed")
				if found := violationsOf(w.events(id)); len(found) > 0 || downloads.Load() != 1 {
					w.t.Errorf("%d downloads, and the violations %+v", downloads.Load(), found)
				}
			}
		},
	})
}

func TestExitsWithTheSandboxOff(t *testing.T) {
	t.Parallel()
	w, _ := networkWorld(t, t.TempDir()+"/missing/forbidden", "DISPATCH_SANDBOX=off")
	together(w, map[string]func(*world){
		"a push asks once": localUpstream,
		"no violations": func(w *world) {
			events := w.delivered(w.run("CASE-refused"))
			w.mentions("the notes", textOf(events, run.EventDebug), "refused.invalid")
			if found := violationsOf(events); len(found) > 0 {
				w.t.Errorf("the violations are %+v", found)
			}
		},
	})
}
