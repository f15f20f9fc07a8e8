package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	temporal "go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const rewindScript = `
scenes:
  - when: CASE-break
    steps:
      - {shell: "echo 1 > a"}
      - {shell: "cat a"}
      - {shell: "echo 2 > b; git add .; git commit -qm two"}
      - {shell: "mkdir -p d/e; echo 3 > d/e/c"}
      - {shell: "echo broken > a"}
      - {shell: "echo 5 > b"}
      - {shell: "rm -r d"}
      - {text: Seven steps.}
  - when: Say hello.
    steps: [{text: Hello.}]
  - when: CASE-outside
    steps:
      - {calls: [{name: ask_user, arguments: {question: Which jam}}]}
      - {calls: [{name: tracker__open_bugs}]}
      - {calls: [{name: create_ticket, arguments: {title: Later}}]}
      - {calls: [{name: task, arguments: {prompt: CASE-helper, write: true}}]}
      - {shell: "git add .; git commit -qm work; git push origin HEAD:refs/heads/pushed"}
      - {text: All out.}
  - when: CASE-helper
    steps: [{shell: "echo helped > helped"}, {text: I helped.}]
  - when: CASE-random
    steps: [{shell: "echo same > same"}, {shell: "cat /proc/sys/kernel/random/uuid > random"}]
  - when: CASE-fail
    steps: [{shell: "echo kept > kept"}, {text: Never., faults: [{status: 401}]}, {text: It went on.}]
  - when: CASE-steered
    steps: [{text: Wait., hold: steered, shell: "echo 1 > one"}]
  - when: CASE-turn
    steps: [{shell: "echo 2 > two"}, {text: Turned.}]
`

func TestRewind(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: rewindScript, serverKey: true})
	w.repo = w.newRepo("checked/app", map[string]string{".dispatch.yaml": "check: test ! -e d -a ! -e b"})
	broken := w.run("CASE-break", "--no-check")
	w.delivered(broken)

	together(w, map[string]func(*world){
		"steps and their diffs": func(w *world) {
			w.mentions("the steps", w.dispatch("steps", broken.ID), "1 file +1 -0", "HEAD ", "1 file +0 -1")
			w.mentions("step 5", w.dispatch("diff", broken.ID, "--step", "5"), "-1\n+broken")
			if patch := w.dispatch("diff", broken.ID, "--step", "3..7", "--stat"); !strings.Contains(patch, "2 files changed") || w.dispatch("diff", broken.ID, "--step", "2") != "" {
				w.t.Errorf("the range is %s", patch)
			}
			w.mentions("the error", w.try("diff", broken.ID, "--step", "8").stderr, "has no step 8")
			w.mentions("the disk", w.dispatch("df"), "checkpoints")
		},
		"a fork has the files, the commits and the tree": func(w *world) {
			forked := w.wait(w.dispatch("fork", broken.ID, "--step", "4", "--detach", "Say hello."))
			w.delivered(forked)
			if status := w.git(w.treeOf(forked.ID), "status", "--porcelain") + w.git(w.treeOf(forked.ID), "log", "-1", "--format=%s"); status != "?? d/two" {
				w.t.Errorf("the fork stands at %q", status)
			}
			w.mentions("the tree", w.dispatch("tree", broken.ID), run.ShortID(forked.ID), "after step 4")
		},
		"a pipeline forks": func(w *world) {
			request := run.Request{Prompt: "Say hello.", Fork: &run.ForkPoint{Run: broken.ID, Step: 1}}
			execution, err := w.temporalClient().ExecuteWorkflow(w.context(), temporal.StartWorkflowOptions{TaskQueue: contract.TaskQueue}, "Dispatch", request)
			w.check(err)
			var forked run.Log
			w.check(execution.Get(w.context(), &forked))
			if w.delivered(forked); w.fetched(forked.ID, "a") != "1" || w.wrote(forked.ID, "b") {
				w.t.Errorf("the fork has other files: %+v", forked)
			}
		},
		"bisect finds the step": func(w *world) {
			if o := w.try("bisect", broken.ID, "--check", "! grep -s broken a"); o.stdout != "5\n" || strings.Count(o.stderr, "After step") > 5 {
				w.t.Errorf("got %+v", o)
			}
			if found := w.dispatch("bisect", broken.ID); found != "3" {
				w.t.Errorf("the repo's own check broke at %s", found)
			}
			if o := w.try("bisect", broken.ID, "--check", "true"); o.status != 1 || !strings.Contains(o.stderr, "no step broke it") {
				w.t.Errorf("got %+v", o)
			}
		},
		"a replay reports the first divergence": func(w *world) {
			if o := w.try("replay", w.run("CASE-random").ID); o.status != 1 || !strings.Contains(o.stdout, "Diverged at step 2: the files differ after bash: random.") {
				w.t.Errorf("got %+v", o)
			}
		},
		"a failed run is reproduced, and goes on live or from a step": func(w *world) {
			failed := w.run("CASE-fail")
			if o := w.try("replay", failed.ID); o.status != 0 || !strings.Contains(o.stdout, "Reproduced: 1 step") || strings.Contains(o.stderr, "400") || strings.Contains(o.stderr, "dispatch retry") {
				w.t.Errorf("got %+v", o)
			}
			w.mentions("the live replay", w.dispatch("replay", failed.ID, "--live-from", "2"), "Never.", "Reproduced")
			if retried := w.wait(w.dispatch("retry", failed.ID, "--from-step", "1", "--detach")); w.fetched(retried.ID, "kept") != "kept" {
				w.t.Error("the retry lacks the first step's file")
			}
		},
		"a steer is played too": func(w *world) {
			id := w.submit("CASE-steered")
			w.held("CASE-steered")
			w.dispatch("steer", id, "CASE-turn")
			w.model.Release("steered")
			w.delivered(w.wait(id))
			w.mentions("the replay", w.dispatch("replay", id), "Turned.", "Reproduced: 2 steps")
		},
	})
}

func TestNothingLeavesAReplay(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: rewindScript})
	var outside atomic.Int32
	tracker, err := url.Parse(serveTracker(t))
	w.check(err)
	counted := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		outside.Add(1)
		httputil.NewSingleHostReverseProxy(tracker).ServeHTTP(w, r)
	}))
	t.Cleanup(func() { counted.CloseClientConnections(); counted.Close() })
	w.repo = w.newRepo("out/app", map[string]string{".dispatch.yaml": `mcp: {tracker: {url: "` + counted.URL + `", headers: {Authorization: "Bearer ${TRACKER_TOKEN}"}}}`})
	upstream := filepath.Join(w.dir, "upstream.git")
	w.git(w.dir, "clone", "-q", "--bare", w.repo, upstream)
	w.git(w.repo, "remote", "add", "origin", upstream)
	w.env = append(w.env, "TRACKER_TOKEN="+markerSecrets["TRACKER_TOKEN"])
	w.dispatch("trust", "--yes")

	id := w.submit("CASE-outside", "--approvals", "wait")
	w.grant(id, "Which jam", "marmalade")
	w.grant(id, "pushed")
	w.delivered(w.wait(id))
	w.git(upstream, "branch", "-D", "pushed")
	forked := w.wait(w.dispatch("fork", id, "--step", "1", "--detach", "Say hello."))
	w.mentions("the fork's warnings", strings.Join(forked.Warnings, "\n"), "Ignored files", "step 2 (mcp__tracker", "step 5 (")
	file := filepath.Join(w.dir, "run.recording")
	w.dispatch("record", id, "-o", file)

	// The second installation has no key, no secret and no consent, and only a clone of the repo.
	other := newWorld(t, setup{})
	other.env = append(other.env, "ANTHROPIC_API_KEY=")
	other.repo = filepath.Join(other.dir, "clone")
	other.git(other.dir, "clone", "-q", upstream, other.repo)
	before := []int{int(outside.Load()), len(w.model.Requests()), len(get[[]struct{}](w, "tickets"))}
	feed := w.dispatch("feed", "--json")
	for where, replayed := range map[*world]string{w: id, other: file} {
		o := where.try("replay", replayed, "--json")
		w.mentions("the replay", o.stdout+o.stderr, "marmalade", "Seven bugs", "I helped.", "Reproduced: 5 steps", "kept from the network or an upstream: 5")
		if strings.Contains(o.stdout, `"type":"usage"`) {
			t.Errorf("the replay was billed: %s", o.stdout)
		}
	}
	after := []int{int(outside.Load()), len(w.model.Requests()), len(get[[]struct{}](w, "tickets"))}
	if !slices.Equal(before, after) || len(other.model.Requests()) > 0 || w.git(upstream, "branch", "--list", "pushed") != "" || w.dispatch("feed", "--json") != feed {
		t.Errorf("the calls and tickets went from %v to %v, or a branch was pushed, or an event published", before, after)
	}
	if o := other.try("replay", file, "-C", other.newRepo("wrong", map[string]string{"other": "x"})); o.status != 2 || !strings.Contains(o.stderr, "name the right repo") {
		t.Errorf("a replay in the wrong repo gave %+v", o)
	}
	if next := w.run("Say hello.", "--continue"); next.SpaceID != forked.SpaceID {
		t.Errorf("--continue went on in %s", next.SpaceName)
	}
	if unpacked := w.must(w.command("sh", "-c", `gzip -dc <"$0"`, file)); strings.Contains(unpacked, providerKey) || strings.Contains(unpacked, "marker-tracker") {
		t.Error("the file holds a secret")
	}
}
