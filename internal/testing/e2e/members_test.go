package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github/githubtest"
)

// linkedTeam has two workspaces, and links one repo to the default one.
const linkedTeam = `
workspaces:
  - {name: default, agents: [{name: Dev}, {name: Pal}], repos: [{name: app, location: %q}]}
  - {name: other, agents: [{name: Dev}]}
`

// reach tries all that the personal access token can do.
const reach = `{shell: 'git fetch; git commit -q --allow-empty -m Reach && git push origin HEAD:refs/heads/$DISPATCH_RUN_ID; echo "tried $GH_TOKEN."'}`

const membersScript = `
scenes:
  - when: CASE-reach
    steps: [` + reach + `]
  - when: CASE-mention
    steps: [{text: "@Pal CASE-reach"}]
  - when: CASE-delegate
    steps: [{calls: [{name: task, arguments: {prompt: CASE-reach, write: true}}]}]
  - when: CASE-fail
    steps: [{faults: [{status: 401}], ` + "shell: 'git fetch; git push origin HEAD:refs/heads/retried; echo tried .'" + `}]
  - when: Carry out the approved plan
    steps: [` + reach + `]
  - when: CASE-plan
    steps: [{calls: [{name: submit_plan, arguments: {goal: Ship, steps: [{id: a, title: Push}]}}]}]
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: Which}}]}]
  - when: CASE-credit
    steps: [{shell: 'echo "$DISPATCH_GIT_COAUTHOR"'}]
`

// as returns the world as somebody sees it who has only a token.
func (w *world) as(token string) *world {
	announced, _ := w.home.Server()
	other := w.in(w.t)
	other.env = slices.Concat(w.env, []string{"DISPATCH_URL=" + announced.URL, "DISPATCH_TOKEN=" + token, "DISPATCH_HOME=" + w.dir + "/nowhere"})
	return other
}

func (w *world) refuses(want string, args ...string) {
	w.t.Helper()
	o := w.try(args...)
	if o.status == 0 || !strings.Contains(o.stdout+o.stderr, want) {
		w.t.Errorf("%q gave %+v, want a refusal with %q", args, o, want)
	}
}

// withoutReach checks that a run tried to use the owner's token, and could not even fetch.
func (w *world) withoutReach(id string) {
	w.t.Helper()
	results := w.results(id)
	w.mentions("what the run was told", results, "tried .", "only the owner's runs")
	if l := w.log(id); l.ActingUserID == run.Owner || slices.Contains(w.lastExchange(id).Tools, run.ToolCreatePullRequest) {
		w.t.Errorf("the run acts as %s, with the tools %v", l.ActingUserID, w.lastExchange(id).Tools)
	}
}

// certificate writes the pair that httptest uses, which is good for 127.0.0.1.
func (w *world) certificate() (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	w.check(err)
	return w.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))),
		w.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestMembers(t *testing.T) {
	t.Parallel()
	w, hub := newWorld(t, setup{script: membersScript, serverKey: true, unstarted: true}), githubtest.New(t)
	cert, key := w.certificate()
	w.serverEnv = append(w.serverEnv, "DISPATCH_LISTEN=127.0.0.1:0", "DISPATCH_TEMPORAL_UI_LISTEN=127.0.0.1:0", "DISPATCH_TLS_CERT="+cert, "DISPATCH_TLS_KEY="+key)
	w.start()
	url := hub.AddRepo(t, "acme/app", w.repo)
	w.git(w.repo, "remote", "add", "origin", url)
	w.store(hub.PAT, "github", "--base-url", hub.URL)
	w.applyTeam(linkedTeam, w.repo)
	w.dispatch("policy", "set", "gitPush", "allow")
	token := w.dispatch("users", "add", "bob", "--full-name", "Bob Builder", "--email", "bob@example.com")
	w.mentions("the list", w.dispatch("users", "ls"), "Bob Builder", "default")

	secure := "DISPATCH_URL=" + regexp.MustCompile(`https://127[0-9.:]+`).FindString(w.serverLog())
	overTLS := func(w *world, env ...string) *world {
		bob := w.as(token)
		bob.env = slices.Concat(bob.env, []string{secure}, env)
		return bob
	}
	overTLS(w).refuses("SSL_CERT_FILE", "ls")
	cases := map[string]func(*world){}
	for name, check := range map[string]func(owner, bob *world){
		"own runs": memberRuns, "the owner's live run": ownersLiveRun, "the owner's closed runs": ownersClosedRuns,
		"acting user": actingUser, "limits": memberLimits, "the Temporal UI": temporalUIOverTLS,
		"submodule": func(w, _ *world) { privateSubmodule(w, hub) },
	} {
		cases[name] = func(w *world) { check(w, overTLS(w, "SSL_CERT_FILE="+cert)) }
	}
	together(w, cases)
	if pushes := hub.Pushes(); len(pushes) > 0 {
		t.Errorf("a member pushed: %+v", pushes)
	}

	last := w.run("CASE-reach")
	w.delivered(last)
	if pushes := hub.Pushes(); len(pushes) != 1 || pushes[0].Token != hub.PAT {
		t.Errorf("the owner's push came as %+v", pushes)
	}
	shell := w.as(token).console("takeover", last.SpaceID)
	shell.on("(sandbox)", "")
	w.dispatch("users", "rm", "bob")
	shell.on("the token is missing or wrong", "")
	shell.exits(2)
	w.as(token).refuses("the token is missing or wrong", "ls")
}

func memberRuns(w, bob *world) {
	own, mention, parent := bob.submit("CASE-reach"), bob.submit("CASE-mention"), bob.submit("CASE-delegate")
	w.withoutReach(own)
	w.mentions("status and doctor", bob.dispatch("status")+bob.dispatch("doctor"), "ready", "takes your token")
	w.withoutReach(w.newestIn(w.wait(mention).SpaceID).ID)
	w.delivered(w.wait(parent))
	w.withoutReach(get[[]run.Log](w, "runs", parent, "lineage")[1].ID)
	w.mentions("the trailer", w.results(bob.submit("CASE-credit")), "Co-Authored-By: Bob Builder <bob@example.com>")
}

func ownersLiveRun(w, bob *world) {
	id := w.submit("CASE-ask", "--approvals", "wait")
	approval, space := w.asked(id), w.log(id).SpaceID
	bob.refuses("neither an approval nor a run", "approve", approval.ID, "this")
	bob.refuses("somebody else's", "takeover", space)
	bob.dispatch("steer", id, "CASE-reach")
	steered := w.newestIn(space)
	w.dispatch("approve", id, "that")
	if w.delivered(w.wait(id)); strings.Contains(string(w.lastExchange(id).Body), "CASE-reach") {
		w.t.Error("the member's words reached the owner's run")
	}
	w.withoutReach(steered.ID)

	// A run of the owner's that queues behind a member's take-over neither gets their note nor traps them.
	bob.dispatch("takeover", "--keep", space)
	queued := w.submit("CASE-credit", "--space", space)
	bob.refuses("a note would steer it", "handback", space, "CASE-reach")
	bob.dispatch("handback", space)
	w.mentions("the trailer", w.results(queued), "Ada Lovelace")
}

func ownersClosedRuns(w, bob *world) {
	failed, plan := w.submit("CASE-fail"), w.submit("CASE-plan", "--mode", "plan")
	w.expect(w.wait(failed), run.Errored, run.Failed, run.Unknown)
	w.withoutReach(bob.dispatch("retry", "--detach", failed))
	w.delivered(w.wait(plan))
	w.withoutReach(bob.dispatch("approve", "--detach", plan))
}

func actingUser(w, _ *world) {
	for _, user := range []string{"bob", "somebody-elsewhere"} {
		request := w.request("CASE-reach")
		request.ActingUserID = user
		workflow, err := w.temporalClient().ExecuteWorkflow(w.context(), client.StartWorkflowOptions{TaskQueue: "dispatch"}, "Dispatch", request)
		w.check(err)
		var l run.Log
		w.check(workflow.Get(w.context(), &l))
		w.withoutReach(l.ID)
	}
}

func temporalUIOverTLS(w, bob *world) {
	bob.refuses("only the server's owner", "ui", "--temporal")
	token, err := w.home.Token()
	w.check(err)
	bob.env = append(bob.env, "DISPATCH_TOKEN="+token)
	link := bob.dispatch("ui", "--temporal")

	trusting := httptest.NewTLSServer(nil) // its client trusts the certificate
	defer trusting.Close()
	browser := trusting.Client()
	browser.Jar, err = cookiejar.New(nil)
	w.check(err)
	response, err := browser.Get(link)
	w.check(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.TLS == nil || !strings.HasSuffix(response.Request.URL.Path, "/workflows") {
		w.t.Errorf("%s led to %s, with %s", link, response.Request.URL, response.Status)
	}
}

func memberLimits(w, bob *world) {
	bob.refuses("cannot name a path or a URL", "run", "-C", w.repo, "hello")
	bob.refuses("cannot name a path or a URL", "run", "-C", "file://"+w.repo, "hello")
	bob.refuses("cannot name a program", "run", "--acp", "/bin/true", "hello")
	bob.refuses("not found", "run", "--workspace", "other", "hello")
	bob.refuses("only the server's owner", "credentials", "ls")
	token, _ := strings.CutPrefix(bob.env[slices.IndexFunc(bob.env, func(pair string) bool { return strings.HasPrefix(pair, "DISPATCH_TOKEN=") })], "DISPATCH_TOKEN=")
	if status, answer := w.call(token, http.MethodPost, "/v1/runs", `{"request":{"prompt":"hello","actingUserId":"owner"}}`); status != http.StatusForbidden {
		w.t.Errorf("acting as the owner gave %d: %s", status, answer)
	}

	private := mock(w.t, func(http.ResponseWriter, *http.Request) { w.t.Error("a member's base URL led to a private address") })
	bob.env = append(bob.env, "ANTHROPIC_API_KEY=bobs-own", "ANTHROPIC_BASE_URL="+private)
	l := bob.run("hello")
	w.expect(l, run.Errored, run.Failed, run.Unknown)
	w.mentions("the summary", l.Summary, "private")
}

// privateSubmodule has the server user's git sign in with the owner's token, and a member start from a commit that names another repo.
func privateSubmodule(w *world, hub *githubtest.Server) {
	secret := w.newRepo("secret", map[string]string{"plans": "secret plans\n"})
	signedIn := strings.Replace(hub.URL, "//", "//me:"+hub.PAT+"@", 1)
	w.git(w.dir, "config", "--global", "url."+signedIn+"/private/.insteadOf", hub.URL+"/private/")
	outer := w.newRepo("outer", map[string]string{".gitmodules": fmt.Sprintf("[submodule \"s\"]\npath = s\nurl = %s\n", hub.AddRepo(w.t, "private/secret", secret))})
	w.git(outer, "update-index", "--add", "--cacheinfo", "160000,"+w.git(secret, "rev-parse", "HEAD")+",s")
	w.git(outer, "commit", "-qm", "Add a submodule")

	request := w.request("hello")
	request.Repos[0].Location, request.ActingUserID = hub.AddRepo(w.t, "private/outer", outer), "bob"
	workflow, err := w.temporalClient().ExecuteWorkflow(w.context(), client.StartWorkflowOptions{TaskQueue: "dispatch"}, "Dispatch", request)
	w.check(err)
	w.mentions("the failure", fmt.Sprint(workflow.Get(w.context(), nil)), "submodule s", "it is not public")
}
