package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/starter"
)

const attemptsScript = `
scenes:
  - when: "CHECK-fails"
    steps: [{text: I see no way.}]
  - when: CASE-gate
    steps:
      - {shell: '` + gate + `; mv open answer', usage: {input: 1000}}
      - {text: Answered., usage: {input: 1000}}
  - when: CASE-spend
    steps: [{shell: echo $RANDOM, repeat: 100, usage: {input: 10000}}]
  - when: CASE-own
    steps: [{shell: echo first > first}, {shell: echo $DISPATCH_RUN_ID > own}, {text: Written.}]
  - when: CASE-hang
    steps: [{shell: echo begun > begun}, {text: Hanging on., hold: never}]
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: 'Which?'}}]}, {text: Hanging on., hold: never}]
`

func (w *world) startAttempts(args ...string) []string {
	w.t.Helper()
	return strings.Fields(w.dispatch(append(args, "--detach")...))
}

// ranking runs `dispatch compare --json`, whatever its exit status.
func (w *world) ranking(args ...string) (ranking attempts.Ranking) {
	w.t.Helper()
	o := w.try(append([]string{"compare", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(o.stdout), &ranking); err != nil {
		w.t.Fatalf("compare gave %+v", o)
	}
	return ranking
}

func (w *world) expectOutcomes(ranking attempts.Ranking, want ...string) {
	w.t.Helper()
	var got []string
	for _, entry := range ranking.Entries {
		got = append(got, entry.Outcome)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Fatalf("the outcomes (-want +got):\n%s\nof %+v", diff, ranking)
	}
}

func TestThreeAttemptsAreRankedThroughAServerKill(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: attemptsScript})
	base := w.git(w.repo, "rev-parse", "HEAD")
	watching := w.launch(w.command("dispatch", "run", "CASE-gate", "--space", "try", "--budget", "1",
		"--model", "haiku", "--model", "opus", "--model", "sonnet", "--check", "grep -q right answer || { echo CHECK''-fails; false; }"))
	w.eventually("the set", func() bool { return len(get[[]attempts.Ranking](w, "attempts")) == 1 })
	set := w.ranking().Set
	var logs []run.Log
	for _, id := range set.RunIDs {
		logs = append(logs, w.atGate(id))
	}

	// The agents go on while the server is away. The cheapest gives the wrong answer, and the dearest the shortest.
	w.signal(syscall.SIGKILL)
	for i, answer := range []string{"wrong\n", "right\n", "right\nand long\n"} {
		tree := w.home.Path("spaces/" + logs[i].SpaceID + "/work/app/")
		w.must(w.command("sh", "-c", `printf "$1" > "$0/../answer" && mv "$0/../answer" "$0/open"`, tree, answer))
	}
	w.start()

	watched := watching()
	if watched.status != 0 {
		t.Fatalf("run gave %+v", watched)
	}
	w.mentions("the progress", watched.stderr, "[2] ● bash", "The server is away", "The best, [3], says: Answered.", "of their $1.00")
	ranking := w.ranking("try-1")
	w.expectOutcomes(ranking, "delivered", "delivered", "check failed")
	var sum int64
	for i, want := range []string{"try-3", "try-2", "try-1"} {
		entry := ranking.Entries[i]
		sum += entry.CostMicros
		if entry.Run.SpaceName != want || entry.Run.Repos[0].Base != base || entry.Run.Attempt != 0 || !strings.Contains(strings.Split(watched.stdout, "\n")[i+1], want) {
			t.Errorf("rank %d is %+v, want %s. The table:\n%s", i+1, entry, want, watched.stdout)
		}
	}
	if ranking.SpentMicros != sum || sum == 0 || ranking.BudgetMicros != 1_000_000 {
		t.Errorf("the runs cost %d, and their budget shows %d of %d", sum, ranking.SpentMicros, ranking.BudgetMicros)
	}
	if smallest := w.ranking("--by", "size").Entries[0].Run; smallest.SpaceName != "try-2" {
		t.Errorf("the smallest is %s", smallest.SpaceName)
	}
	w.mentions("land with no name", w.try("land").stderr, "one of 3 attempts, and need not be the best")
	if head := w.git(w.repo, "rev-parse", "HEAD"); head != base {
		t.Errorf("land chose an attempt by itself, and made %s", head)
	}
	w.mentions("the best two", w.dispatch("compare", "--diff"), "-and long")
	w.mentions("two by name", w.dispatch("compare", "--diff", "try-1", "try-2"), "-wrong\n+right")

	var result starter.Ranking
	w.check(w.temporalClient().GetWorkflow(w.context(), set.WorkflowID, "").Get(w.context(), &result))
	if diff := cmp.Diff(ranking, result); diff != "" {
		t.Errorf("the workflow's result differs from compare's (-compare +workflow):\n%s", diff)
	}
	w.replayWorkflow("ranked", set.WorkflowID)
}

func TestAttempts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: attemptsScript, serverKey: true})
	together(w, map[string]func(*world){
		"one budget": attemptsShareABudget, "a fork": attemptsFromAFork, "a pipeline": attemptsInAPipeline,
		"cancel and terminate": attemptsEndedInTemporal, "a terminal": attemptsAtATerminal, "one start": attemptsStartAlike,
	})
}

// attemptsShareABudget takes the budget from the repo's file. Each run may have one call under way when that runs out.
func attemptsShareABudget(w *world) {
	repo := w.newRepo("thrifty/app", map[string]string{".dispatch.yaml": "limits: {budget: 0.01}"})
	o := w.try("run", "CASE-spend", "-C", repo, "--model", "haiku", "--attempts", "3", "--json")
	lines := strings.Split(strings.TrimSpace(o.stdout), "\n")
	var last struct{ Ranking attempts.Ranking }
	w.check(json.Unmarshal([]byte(lines[len(lines)-1]), &last))
	w.expectOutcomes(last.Ranking, "budgetExceeded", "budgetExceeded", "budgetExceeded")
	var dearestCall int64
	for _, line := range lines {
		var event run.Event
		w.check(json.Unmarshal([]byte(line), &event))
		if event.Type == run.EventUsage {
			dearestCall = max(dearestCall, event.CostMicros)
		}
	}
	if over := last.Ranking.SpentMicros - run.MicrosPerCent; o.status != 1 || over < 0 || over >= 3*dearestCall {
		w.t.Errorf("three runs went over by %d, with calls of %d, and the exit status is %d", over, dearestCall, o.status)
	}
}

func attemptsStartAlike(w *world) {
	repo := w.newRepo("pinned/app", map[string]string{"README.md": "hello\n"})
	w.git(repo, "update-ref", "refs/pull/7/head", "HEAD")
	w.git(repo, "commit", "-q", "--allow-empty", "-m", "Later")
	for commit, flags := range map[string][]string{"HEAD": nil, "HEAD~": {"--pr", "7"}} {
		id := w.submit("Look", append(flags, "--attempts", "1", "-C", "file://"+repo)...)
		pin := get[run.Space](w, "spaces", w.log(id).SpaceID).Repos[0].Pin
		if want := w.git(repo, "rev-parse", commit); pin.Commit != want || w.wait(id).Repos[0].Base != want {
			w.t.Errorf("with %q the pin is %+v, want %s", flags, pin, want)
		}
	}
	w.refuses("/no/such/repo", "run", "Look", "--attempts", "2", "-C", "file:///no/such/repo")

	w.write("user/pinned/app/README.md", "uncommitted\n")
	ids := w.startAttempts("run", "Look", "--attempts", "2", "--include-changes", "-C", repo)
	w.write("user/pinned/app/README.md", "too late\n")
	for _, id := range ids {
		w.mentions("the work", w.dispatch("diff", w.wait(id).ID), "+uncommitted")
	}
}

func attemptsFromAFork(w *world) {
	original := w.run("CASE-own")
	ids := w.startAttempts("fork", original.ID, "--step", "1", "--attempts", "2", "CASE-own again")
	w.expectOutcomes(w.ranking(ids[1], "--wait"), "delivered", "delivered")
	if from := w.log(ids[1]).ForkedFrom; from == nil || *from != (run.ForkPoint{Run: original.ID, Step: 1}) {
		w.t.Errorf("the second run is a fork of %+v", from)
	}
	if mixed := w.ranking(original.ID, ids[0]); mixed.Set != nil || len(mixed.Entries) != 2 {
		w.t.Errorf("two named runs gave %+v", mixed)
	}
	w.mentions("the diff", w.dispatch("compare", original.ID, ids[0], "--diff"), "-"+original.ID, "+"+ids[0])
	w.refuses("dispatch fork", "run", "CASE-own", "--space", original.SpaceName, "--attempts", "2")
	w.refuses("over the limit of 10", "run", "CASE-own", "--attempts", "6", "--model", "haiku", "--model", "opus")
}

func attemptsInAPipeline(w *world) {
	request := w.request("CASE-own")
	request.Attempts = 2
	handle, err := starter.StartAttempts(w.context(), w.temporalClient(), "best-of-two", request)
	w.check(err)
	var ranking starter.Ranking
	w.check(handle.Get(w.context(), &ranking))
	w.expectOutcomes(ranking, "delivered", "delivered")
	w.replayWorkflow("pipeline", "best-of-two")

	execute := func(workflowType, id, input string) string {
		return w.temporalCLI("workflow", "execute", "--type", workflowType, "--task-queue", "dispatch", "--workflow-id", id, "--input", input, "-o", "json").stdout
	}
	input := fmt.Sprintf(`{"repos":[%q],"prompt":"CASE-own","attempts":2}`, w.repo)
	w.mentions("a second start", execute("Attempts", "best-of-two", input), ranking.Set.RunIDs...)
	w.mentions("the workflow of one run", execute("Dispatch", "not-a-set", input), "FAILED", "the workflow Attempts")
}

func attemptsEndedInTemporal(w *world) {
	for verb, want := range map[string]enumspb.WorkflowExecutionStatus{
		"cancel": enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED, "terminate": enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED,
	} {
		ids := w.startAttempts("run", "CASE-hang", "--attempts", "2")
		for _, id := range ids {
			w.untilEvent(id, run.EventText, "Hanging")
		}
		parent := run.Log{WorkflowID: w.ranking(ids[0]).Set.WorkflowID}
		w.operate(verb, parent)
		ranking := w.ranking(ids[0], "--wait")
		w.expectOutcomes(ranking, "stopped", "stopped")
		w.expectWorkflow(parent, want)
		if slices.ContainsFunc(ranking.Entries, func(entry attempts.Entry) bool { return entry.FilesChanged != 1 }) {
			w.t.Errorf("after %s, some work is not saved: %+v", verb, ranking)
		}
		if verb == "cancel" {
			carried, _ := starter.RankingOf(w.temporalClient().GetWorkflow(w.context(), parent.WorkflowID, "").Get(w.context(), nil))
			w.expectOutcomes(carried, "stopped", "stopped")
			w.replayWorkflow("cancelled", parent.WorkflowID)
		}
	}
}

func attemptsAtATerminal(w *world) {
	c := w.console("run", "CASE-ask", "--attempts", "2", "--space", "asking")
	c.on("Your answer", "red\n")
	c.on("Your answer", "blue\n")
	for _, entry := range w.ranking("asking-1").Entries {
		w.untilEvent(entry.Run.ID, run.EventText, "Hanging")
	}
	c.on("", "\x03")
	c.on("[s]top all", "s\n")
	c.on("None has delivered", "")
	c.exits(1)
	w.expectOutcomes(w.ranking("asking-2"), "stopped", "stopped")
}

func TestConsoleAttempts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: attemptsScript, serverKey: true})
	b := w.newTab()
	b.open(w.dispatch("ui"))
	b.click("button", "New run")
	b.sees("dialog", "Attempts")
	for name, value := range map[string]string{"prompt": "CASE-own <b>now</b>", "repo": w.repo, "model": "opus, haiku, sonnet", "check": "test -s own", "budget": "2"} {
		evaluate[string](b, fmt.Sprintf(`document.querySelector("dialog [name=%s]").value = %q`, name, value))
	}
	b.photograph("new-attempts")
	b.click("dialog button", "Start the run")
	b.sees("h1", "CASE-own <b>now</b>")
	b.sees(".byline", "3 of 3 delivered")
	b.sees(".byline", "of $2.00")
	b.sees(".ranking tbody tr:first-child", "haiku")
	entries := w.ranking().Entries
	b.sees(".between", entries[1].Run.ID)
	evaluate[bool](b, fmt.Sprintf(`(to => (to.value = %q, to.dispatchEvent(new Event("change"))))(document.querySelector("[name=to]"))`, entries[2].Run.ID))
	b.sees(".between", entries[2].Run.ID)
	b.photograph("compare")
	b.screen(375, 760, "dark")
	b.photograph("compare-phone")
	if evaluate[bool](b, `[...document.querySelectorAll("html, main")].some(e => e.scrollWidth > e.clientWidth)`) {
		t.Error("the page is wider than a phone's screen")
	}
	b.screen(1360, 860, "light")

	hanging := w.startAttempts("run", "CASE-hang", "--attempts", "2")
	for _, id := range hanging {
		w.untilEvent(id, run.EventText, "Hanging")
	}
	b.visit("runs/" + hanging[1])
	b.click(".facts a", "2 of 2")
	b.click("button", "Stop all")
	b.click("dialog button", "Stop the runs")
	b.sees(".byline", "0 of 2 delivered")
	b.visit("compare")
	b.sees("a.row", "3 of 3 delivered")
	b.click("button", "Compare any runs")
	b.click("dialog label", "CASE-own")
	b.click("dialog label", "CASE-hang")
	b.photograph("compare-any")
	b.click("dialog button.primary", "Compare")
	b.sees("h1", "2 runs compared")
	b.sees(".between", "begun")
}

// TestAttemptsOnTwoHosts has one host diff the work that another has saved.
func TestAttemptsOnTwoHosts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: attemptsScript, postgres: true, unstarted: true, serverEnv: []string{"DISPATCH_SECRET=shared by all"}})
	w.serverEnv = append(w.serverEnv, startCluster(w)...)
	p := pair{near: w, far: w.host("far")}
	w.start()
	p.far.start()
	far := p.onFar(func() []string { return w.startAttempts("run", "CASE-own", "--attempts", "2") })
	w.expectOutcomes(w.ranking(far[0], "--wait"), "delivered", "delivered")
	w.mentions("the diff", w.dispatch("compare", far[0], far[1], "--diff"), "-"+far[0], "+"+far[1])
}
