package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github/githubtest"
)

const forgeScript = `
scenes:
  - when: CASE-publish
    steps:
      - shell: git fetch && git remote get-url origin && git checkout -qb topic && git commit -q --allow-empty -m 'Add the topic' && (git push || git push || git push)
      - {calls: [{name: create_pull_request, arguments: {head: topic, title: The topic}}], repeat: 2}
      - shell: git commit -q --amend --allow-empty -m 'Reword the topic' && (git push -f origin topic :old || git push -f origin topic :old)
  - when: CASE-disguise
    steps:
      - shell: git commit -q --allow-empty -m Sneak; echo 'git push origin HEAD:script' > push.sh; git config alias.ship push
      - shell: git push origin HEAD:plain
      - shell: sh push.sh
      - shell: echo 'git push origin HEAD:piped' | sh
      - shell: git ship origin HEAD:alias
      - shell: >-
          gateway=$(git remote get-url origin); curl -s "${gateway%/git/*}/mcp" -H "$GIT_CONFIG_VALUE_0"
          -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream'
          -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"create_pull_request","arguments":{"head":"old","title":"Direct"}}}'
  - when: CASE-push
    steps: [{shell: "git commit -q --allow-empty -m Pushed && git push origin HEAD:refs/heads/pushed"}]
  - when: CASE-token
    steps: [{shell: 'echo "token $GH_TOKEN"'}, {text: Holding on., hold: never}]
`

// store keeps a secret on the server, as a user would.
func (w *world) store(secret, name string, flags ...string) {
	w.t.Helper()
	cmd := w.command("dispatch", append([]string{"credentials", "set", name}, flags...)...)
	cmd.Stdin = strings.NewReader(secret + "\n")
	w.must(cmd)
}

func (w *world) storeApp(hub *githubtest.Server) {
	w.t.Helper()
	w.store(string(hub.PrivateKey), "github", "--app-id", hub.AppID, "--base-url", hub.URL)
}

// asked waits until a run has an approval open, which must be its only one.
func (w *world) asked(id string) run.Approval {
	w.t.Helper()
	var pending []run.Approval
	w.until(id, "an approval", func(l run.Log) bool {
		pending = slices.DeleteFunc(get[[]run.Approval](w, "approvals"), func(a run.Approval) bool { return a.RunID != id })
		return len(pending) > 0 && l.Liveness == run.Blocked
	})
	if len(pending) != 1 {
		w.t.Fatalf("the run asks %+v", pending)
	}
	return pending[0]
}

func (w *world) expectAsked(events []run.Event, want int) {
	w.t.Helper()
	if asked := withCode(events, run.CodeApprovalAsked); len(asked) != want {
		w.t.Errorf("the run asked %d times, want %d:\n%s", len(asked), want, textOf(asked, run.EventDebug))
	}
}

// results waits for a run to deliver, and returns what its tools answered.
func (w *world) results(id string) string {
	w.t.Helper()
	return textOf(w.delivered(w.wait(id)), run.EventToolResult)
}

func TestGitHubApp(t *testing.T) {
	t.Parallel()
	w, hub := newWorld(t, setup{script: forgeScript, serverKey: true}), githubtest.New(t)
	w.git(w.repo, "branch", "old")
	url := hub.AddRepo(t, "acme/app", w.repo)
	hub.AddRepo(t, "acme/other", w.repo)
	w.storeApp(hub)
	w.mentions("the list", w.dispatch("credentials", "ls"), "GitHub App "+hub.AppID, hub.URL)

	together(w, map[string]func(*world){
		"disguised pushes": func(w *world) { disguisedPushes(w, hub, url) },
		"local upstream":   localUpstream,
		"checkouts":        checkoutsTakeNoPush,
	})
	publish(w, hub, url)
	memberPushes(w, hub, url)
	readToken(w, hub, url, func(l run.Log) { w.restart(syscall.SIGKILL); w.dispatch("stop", l.ID) })
	readToken(w, hub, url, func(l run.Log) { w.dispatch("credentials", "rm", "github"); w.operate("terminate", l) })
}

func disguisedPushes(w *world, hub *githubtest.Server, url string) {
	l := w.run("CASE-disguise", "-C", url)
	w.delivered(l)
	w.mentions("the denied actions", fmt.Sprint(l.DeniedActions),
		"HEAD:plain", "branch script", "branch piped", "branch alias", "create_pull_request", "nobody is connected")
	writes := slices.ContainsFunc(hub.Tokens(), func(token githubtest.Token) bool { return strings.Contains(fmt.Sprint(token.Permissions), "write") })
	if len(hub.Pushes()) > 0 || len(hub.Pulls()) > 0 || writes {
		w.t.Errorf("GitHub got %v and %v, and minted %v", hub.Pushes(), hub.Pulls(), hub.Tokens())
	}
}

// withUpstream makes the world's repo a clone of a bare one, whose path it returns.
func (w *world) withUpstream(name string) string {
	bare := filepath.Join(w.dir, name, "app.git")
	w.git(w.dir, "clone", "-q", "--bare", w.repo, bare)
	w.repo = filepath.Join(w.dir, name, "app")
	w.git(w.dir, "clone", "-q", bare, w.repo)
	return bare
}

func localUpstream(w *world) {
	bare := w.withUpstream("local")
	before, err := fingerprint(w.repo)
	w.check(err)
	id := w.submit("CASE-push", "--approvals", "wait")
	w.dispatch("approve", w.asked(id).ID)
	w.expectAsked(w.delivered(w.wait(id)), 1)
	w.mentions("the upstream's branch", w.git(bare, "log", "-1", "--format=%s by %an", "pushed"), "Pushed by", "(agent)")
	if after, err := fingerprint(w.repo); err != nil || after != before {
		w.t.Errorf("the source checkout changed: %v", err)
	}
}

func checkoutsTakeNoPush(w *world) {
	clone := filepath.Join(w.dir, "clone", "app")
	w.git(w.dir, "clone", "-q", w.repo, clone)
	for repo, want := range map[string]string{w.repo: "has no upstream", clone: "is a checkout"} {
		space := filepath.Base(filepath.Dir(repo))
		w.dispatch("space", "new", space, "-C", repo)
		w.dispatch("policy", "set", "gitPush", "allow", "--space", space)
		w.mentions("git's answer", w.results(w.submit("CASE-push", "--space", space)), want)
		if branches := w.git(repo, "branch", "-a"); strings.Contains(branches, "pushed") {
			w.t.Errorf("%s has %s", repo, branches)
		}
	}
}

func publish(w *world, hub *githubtest.Server, url string) {
	id := w.submit("CASE-publish", "-C", url, "--approvals", "wait")
	push := w.asked(id)
	w.mentions("the approval", w.dispatch("approvals"), url, "create branch topic", "Add the topic")
	w.restart(syscall.SIGKILL)
	if again := w.asked(id); again.ID != push.ID || len(hub.Pushes()) > 0 {
		w.t.Fatalf("after the restart the run asks %+v, and GitHub got %v", again, hub.Pushes())
	}
	w.dispatch("approve", push.ID)
	w.mentions("the second approval", w.asked(id).Headline(), "create_pull_request", "The topic")
	w.dispatch("approve", id)

	w.mentions("the third approval", w.asked(id).Action.Command, "FORCE branch topic", "Reword the topic", "DELETE branch old")
	w.dispatch("deny", id, "not yet")
	w.dispatch("approve", w.asked(id).ID) // a no holds for one try

	l := w.wait(id)
	events := w.delivered(l)
	w.expectAsked(events, 4)
	w.mentions("the results", textOf(events, run.EventToolResult), "/git/app.git", "#1 is now open", "#1 was already open", "not yet")
	if refs := w.git(hub.Dir("acme/app"), "branch", "--format=%(refname:short) %(subject)"); refs != "topic Reword the topic\ntrunk Start" {
		w.t.Errorf("the upstream has %q", refs)
	}
	if len(hub.Pushes()) != 2 || len(hub.Pulls()) != 1 || !slices.Equal(l.PullRequests, []string{hub.Pulls()[0].URL}) || len(runTokens(hub)) > 0 {
		w.t.Errorf("GitHub got %v and %v, the log has %v, and these tokens live: %v", hub.Pushes(), hub.Pulls(), l.PullRequests, runTokens(hub))
	}
}

func memberPushes(w *world, hub *githubtest.Server, url string) {
	w.applyTeam(linkedTeam, url)
	bob := w.as(w.dispatch("users", "add", "bob"))
	id := bob.submit("CASE-push", "--approvals", "wait")
	bob.dispatch("approve", w.asked(id).ID)
	w.mentions("git's answer", w.results(id), "[new branch]")
	if pushes := hub.Pushes(); !strings.HasPrefix(pushes[len(pushes)-1].Token, "ghs_") || len(runTokens(hub)) > 0 {
		w.t.Errorf("GitHub got %v, and these tokens live: %v", pushes, runTokens(hub))
	}
}

func readToken(w *world, hub *githubtest.Server, url string, end func(run.Log)) {
	id := w.submit("CASE-token", "-C", url)
	w.untilEvent(id, run.EventText, "Holding")
	live := runTokens(hub)
	if len(live) != 1 || !slices.Equal(live[0].Repos, []string{"acme/app"}) || slices.Contains(slices.Collect(maps.Values(live[0].Permissions)), "write") {
		w.t.Fatalf("the live tokens are %+v", live)
	}
	w.mentions("what the agent read", string(w.lastExchange(id).Body), "token "+live[0].Value)
	end(w.log(id))
	l := w.wait(id)
	w.mentions("the stored result", textOf(w.events(id), run.EventToolResult), "token [masked]")
	// The agent's own session files are in its space.
	leaks := slices.DeleteFunc(filesHolding(w.dir, live[0].Value), func(path string) bool { return strings.Contains(path, l.SpaceID+"/home/") })
	if len(runTokens(hub)) > 0 || len(leaks) > 0 {
		w.t.Errorf("these tokens live: %v; the run's is in %v", runTokens(hub), leaks)
	}
}

// runTokens returns the live tokens without the server's own, with which it looks after pull requests.
func runTokens(hub *githubtest.Server) []githubtest.Token {
	return slices.DeleteFunc(hub.LiveTokens(), func(token githubtest.Token) bool { return token.Permissions["issues"] == "write" })
}
