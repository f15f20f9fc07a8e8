package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github/githubtest"
	"github.com/dispatch/dispatch/internal/store"
)

const credentialsScript = `
scenes:
  - when: CASE-look
    steps:
      - shell: >-
          git fetch; curl -s https://listed.invalid;
          { env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; git config -l; } > seen 2>&1; env
  - when: CASE-midway
    steps: [{shell: "` + gate + `"}]
`

// vault is a world whose model takes any key, and notes which.
type vault struct {
	*world
	url string
	// markers are the secrets that were handed to Dispatch.
	markers []string

	mu   sync.Mutex
	seen []string
}

func (v *vault) marker(kind string) string {
	v.markers = append(v.markers, "marker-"+kind+"-5d1e8b")
	return v.markers[len(v.markers)-1]
}

func (v *vault) serveModel(w http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	v.seen = append(v.seen, r.Header.Get("X-Api-Key")+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	v.mu.Unlock()
	r.Header.Del("Authorization")
	r.Header.Set("X-Api-Key", providerKey)
	v.model.ServeHTTP(w, r)
}

// expectKeys checks which keys the model has been sent since the last call.
func (v *vault) expectKeys(want ...string) {
	v.t.Helper()
	v.mu.Lock()
	defer v.mu.Unlock()
	if got := slices.Compact(v.seen); !slices.Equal(got, want) {
		v.t.Errorf("the model was sent %v, want %v", got, want)
	}
	v.seen = nil
}

func (v *vault) expectWinner(key, source string, flags ...string) {
	v.t.Helper()
	l := v.run("CASE-look", flags...)
	v.delivered(l)
	v.expectKeys(key)
	v.expectForgotten(l)
	v.mentions("show", v.dispatch("show", l.ID), source)
	if len(flags) == 0 {
		v.mentions("doctor", v.dispatch("doctor"), "anthropic from the "+source)
	}
}

// expectForgotten checks that no key is kept for a chain that has ended.
func (v *vault) expectForgotten(l run.Log) {
	db, err := store.OpenSQLite(v.context(), v.home.Path("dispatch.db"))
	v.check(err)
	defer db.Close()
	v.eventually("the chain's keys to be deleted", func() bool {
		callers, err := db.CallerKey(v.context(), l.ID)
		v.check(err)
		servers, err := db.CallerKey(v.context(), "server "+l.ID)
		v.check(err)
		return callers+servers == ""
	})
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	v, hub := &vault{world: newWorld(t, setup{script: credentialsScript, unstarted: true})}, githubtest.New(t)
	v.url = mock(t, v.serveModel)
	var proxied atomic.Bool
	password := v.marker("proxy")
	basic := base64.StdEncoding.EncodeToString([]byte("me:" + password))
	proxy := mock(t, func(w http.ResponseWriter, r *http.Request) {
		proxied.Store(r.Header.Get("Proxy-Authorization") == "Basic "+basic)
		w.WriteHeader(http.StatusBadGateway)
	})
	server, stored, named, caller, override := v.marker("server"), v.marker("stored"), v.marker("named"), v.marker("caller"), v.marker("override")
	v.serverEnv = append(v.serverEnv, "ANTHROPIC_API_KEY="+server, "ANTHROPIC_BASE_URL="+v.url, "TEAM_KEY="+override,
		"HTTPS_PROXY="+strings.Replace(proxy, "//", "//me:"+password+"@", 1))
	v.env = append(v.env, "ANTHROPIC_API_KEY=", "ANTHROPIC_BASE_URL="+v.url)
	v.start()
	const team = "agents: [{name: Dev}]\nnetwork: {allow: [listed.invalid]}\n"
	v.applyTeam(team)
	v.git(v.repo, "remote", "add", "origin", hub.AddRepo(t, "acme/app", v.repo))
	v.store(hub.PAT, "pat", "--provider", "github", "--base-url", hub.URL)
	member := v.dispatch("users", "add", "bob")
	v.markers = append(v.markers, basic, hub.PAT, strings.Split(string(hub.PrivateKey), "\n")[5], member)

	v.expectWinner(server, "server's environment")
	v.storeApp(hub)
	v.store(stored, "anthropic", "--base-url", v.url)
	v.store(named, "spare", "--provider", "anthropic", "--base-url", v.url)
	v.expectWinner(stored, "stored credential anthropic")
	v.env = append(v.env, "ANTHROPIC_API_KEY="+caller)
	v.expectWinner(caller, "caller's environment")
	v.expectWinner(named, "stored credential spare", "--credential", "Spare")
	v.mentions("the refusal", v.try("run", "--credential", "nope", "hello").stderr, `no stored credential "nope"`)
	mistaken := v.in(t)
	mistaken.env = slices.Concat(v.env, []string{"ANTHROPIC_BASE_URL=localhost:11434"})
	v.mentions("the refusal", mistaken.try("run", "hello").stderr, "dispatch: ANTHROPIC_BASE_URL is not a URL")
	v.refreshes()
	v.applyTeam(team+"adapters: {builtin: {env: {ANTHROPIC_API_KEY: $TEAM_KEY, ANTHROPIC_BASE_URL: %q}}}", v.url)
	l := v.run("CASE-look")
	v.expectKeys(override)
	v.mentions("show and doctor", v.dispatch("show", l.ID)+v.dispatch("doctor"), "adapter's override", "anthropic from the builtin adapter's override")
	if !proxied.Load() {
		t.Error("the host's proxy never got its password")
	}

	// A live run has files that a closed one no longer has.
	v.dispatch("space", "share", l.SpaceID)
	live := v.atGate(v.as(member).submit("CASE-midway", "--space", l.SpaceID))
	v.expectNoMarkers()
	v.openGate(live)
	v.delivered(v.wait(live.ID))
}

func (v *vault) refreshes() {
	old, renewed, refresh, rotated := v.marker("access"), v.marker("renewed"), v.marker("refresh"), v.marker("rotated")
	var calls atomic.Int32
	endpoint := mock(v.t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("client_id") != "good" {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":"invalid_grant","error_description":%q}`, r.FormValue("refresh_token"))
			return
		}
		calls.Add(1)
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"expires_in":3600}`, renewed, rotated)
	})
	signIn := func(client string, seconds int) {
		v.store(fmt.Sprintf(`{"access_token":%q,"refresh_token":%q,"expires_in":%d}`, old, refresh, seconds),
			"oauth", "--provider", "anthropic", "--base-url", v.url, "--token-url", endpoint, "--client-id", client)
	}
	submit := func(prompt string) string { return v.submit(prompt, "--credential", "oauth") }

	signIn("good", 3600)
	midway := v.atGate(submit("CASE-midway"))
	v.expectKeys(old)
	signIn("good", 0) // as if the hour had passed
	v.openGate(midway)
	for _, id := range []string{submit("one"), submit("two"), submit("three"), midway.ID} {
		v.delivered(v.wait(id))
	}
	if v.expectKeys(renewed); calls.Load() != 1 {
		v.t.Errorf("the token was refreshed %d times", calls.Load())
	}

	signIn("revoked", 0)
	l := v.wait(submit("four"))
	v.expect(l, run.Errored, run.Failed, run.Unknown)
	v.mentions("the summary", l.Summary, `"oauth" has expired`, "dispatch credentials set")
	v.expectKeys()
}

// expectNoMarkers searches all that was shown, all histories, and every file: sandboxes, journals, logs and both databases.
func (v *vault) expectNoMarkers() {
	shown := v.dispatch("credentials", "ls", "--json") + v.dispatch("users", "ls", "--json") + v.dispatch("ls", "--json") + v.dispatch("export")
	for _, l := range get[[]run.Log](v.world, "runs") {
		history, err := proto.Marshal(v.history(l.WorkflowID))
		v.check(err)
		shown += fmt.Sprint(v.events(l.ID)) + string(history)
	}
	for _, request := range v.model.Requests() {
		shown += string(request.Body)
	}
	if len(filesHolding(string(v.home), "DISPATCH_RUN_ID=")) == 0 || !strings.Contains(shown, "DISPATCH_RUN_ID=") {
		v.t.Fatal("the search does not see the sandbox's environment")
	}
	for _, marker := range v.markers {
		if leaks := filesHolding(v.dir, marker); len(leaks) > 0 || strings.Contains(shown, marker) {
			v.t.Errorf("%s is in the files %v, or in what was shown", marker, leaks)
		}
	}
}
