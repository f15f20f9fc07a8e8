package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// strays starts a background child, and one in a session of its own that holds stdout and ignores SIGTERM.
const strays = `sleep 900 & setsid sh -c \"trap '' TERM; sleep 900\" & echo strays started`

const outcomesScript = `
scenes:
  - when: say nothing
    steps: [{}]
  - when: refuse
    steps: [{refuse: true}]
  - when: declare a timeout
    steps: [{shell: sleep 6, timeoutSeconds: 60}]
  - when: strays then finish
    steps: [{shell: "` + strays + `"}]
  - when: strays then hang
    steps: [{shell: "` + strays + `; echo unsaved > work"}, {shell: sleep 900}]
  - when: break off
    steps: [{text: one two three four five six, faults: [{cut: true}]}]
  - when: spend
    steps: [{shell: echo $RANDOM, repeat: 100, usage: {input: 5000000, output: 1}}]
  - when: meter
    steps: [{text: Metered., usage: {input: 1000, output: 100, cacheRead: 2000}}]
  - when: garble
    steps: [{text: "plain \e[2J\e]0;title\a text", shell: printf 'a\0b\377c'}]
`

func TestOutcomes(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]setup{
		"sandbox-sqlite":      {race: true},
		"no-sandbox-postgres": {postgres: true, provider: run.OpenAI, serverEnv: []string{"DISPATCH_SANDBOX=off"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.script, s.unstarted = outcomesScript, true
			w := newWorld(t, s)
			w.write("user/data/prices.yaml", "models:\n  priced: {input: 2, output: 10, cacheRead: 0.5}\n")
			w.start()
			together(w, map[string]func(*world){
				"no output": noOutput, "refusal": refusal, "declared timeout": declaredTimeout, "strays": strayProcesses,
				"broken reply": brokenReply, "ceiling": ceiling, "prices": prices, "garbled output": garbledOutput,
			})
		})
	}
}

func noOutput(w *world) { w.expect(w.run("say nothing"), run.Completed, run.Empty, run.SilentRun) }

func refusal(w *world) { w.expect(w.run("refuse"), run.Completed, run.Blocked, "") }

func declaredTimeout(w *world) { w.delivered(w.run("declare a timeout", "--silence", "2s")) }

// strayProcesses relies on expect, which looks for what is left of a run.
func strayProcesses(w *world) {
	w.contains(textOf(w.delivered(w.run("strays then finish")), run.EventToolResult), "strays started")

	id := w.submit("strays then hang", "--silence", "6s")
	w.until(id, "half of the limit has passed", func(l run.Log) bool { return l.Liveness == run.Stalled })
	silent := w.wait(id)
	w.expect(silent, run.Errored, run.Stalled, run.SilentRun)
	w.contains(silent.Summary, "bash (sleep 900)")

	id = w.submit("strays then hang")
	w.until(id, "the first call has returned", func(l run.Log) bool { return l.Liveness == run.Productive })
	if len(processesOf(id)) < 3 {
		w.t.Errorf("the strays cannot be seen: %v", processesOf(id))
	}
	w.dispatch("stop", id)
	stopped := w.log(id)
	w.expect(stopped, run.Errored, run.Failed, "")
	if stopped.StoppedBy != "ada" || stopped.CostMicros == 0 || w.fetched(id, "work") != "unsaved" {
		w.t.Errorf("a stopped run must say by whom, and keep its cost and its work: %+v", stopped)
	}
}

func brokenReply(w *world) {
	l := w.run("break off")
	events := w.delivered(l)
	void := 0
	for _, e := range events {
		if e.Void {
			void++
		}
	}
	if want := "one two three four five six"; void == 0 || l.Summary != want || textOf(events, run.EventText) != want {
		w.t.Errorf("%d events are void, and the summary is %q", void, l.Summary)
	}
}

func ceiling(w *world) {
	l := w.run("spend", "--budget", "1", "--model", string(w.provider)+"/unheard-of")
	w.expect(l, run.Errored, run.Failed, run.BudgetExceeded)
	if !l.Estimated || l.Input != 5_000_000 {
		w.t.Errorf("want one call at an estimated price, got %+v", l.Usage)
	}
}

func prices(w *world) {
	l := w.run("meter", "--model", string(w.provider)+"/priced")
	if want := (run.Usage{Tokens: run.Tokens{Input: 1000, Output: 100, CacheRead: 2000}, CostMicros: 4000}); l.Usage != want {
		w.t.Errorf("the usage is %+v, want %+v", l.Usage, want)
	}
}

func garbledOutput(w *world) {
	o := w.try("run", "garble")
	if w.contains(o.stdout, "plain"); o.status != 0 || strings.ContainsAny(o.stdout+o.stderr, "\x1b\a\x00") {
		w.t.Errorf("an agent's control characters reached the terminal: %#v", o)
	}
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can mount a small disk")
	}
	w := newWorld(t, setup{unstarted: true, script: `scenes: [{steps: [{text: Half way., hold: full}]}]`})
	w.check(w.home.Create())
	w.must(w.command("mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", string(w.home)))
	t.Cleanup(func() {
		w.end()
		w.must(w.command("umount", "-l", string(w.home)))
	})
	w.start()
	id := w.submit("work")
	w.held("work")

	// Too little room for a new run, but enough to take its request.
	w.must(w.command("sh", "-c", fmt.Sprintf("head -c 60M /dev/zero > %q", w.home.Path("first filler"))))
	next := w.submit("more work")
	w.until(next, "the wait for disk space", func(l run.Log) bool { return strings.Contains(l.WaitingFor, "short of disk space") })

	w.launch(w.command("sh", "-c", fmt.Sprintf("cat /dev/zero > %q", w.home.Path("filler"))))()
	w.model.Release("full")
	w.check(os.Remove(w.home.Path("filler")))
	w.delivered(w.wait(id))
	if l := w.log(next); l.Status != run.Pending {
		t.Errorf("a run is %s on a disk that is short of space", l.Status)
	}
	w.check(os.Remove(w.home.Path("first filler")))
	w.delivered(w.wait(next))
}
