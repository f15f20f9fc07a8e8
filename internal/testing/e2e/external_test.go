package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// standIns is a world whose agents are the shell scripts of testdata/standins.
type standIns struct{ *world }

func newStandIns(t *testing.T, postgres bool) standIns {
	w := standIns{newWorld(t, setup{postgres: postgres, unstarted: true})}
	w.install("claude", "on-path/claude")
	w.install("acp.sh", "user/scripts/acp.sh")
	w.serverEnv = append(w.serverEnv, "PATH="+filepath.Join(w.dir, "on-path")+":"+os.Getenv("PATH"))
	w.start()
	return w
}

func (w standIns) install(name, path string) {
	script, err := os.ReadFile(filepath.Join("testdata", "standins", name))
	w.check(err)
	w.write(path, string(script))
}

func (w standIns) subtest(name string, test func(standIns)) {
	w.t.Run(name, func(t *testing.T) { test(standIns{w.in(t)}) })
}

func (w standIns) claude(scene string) run.Log {
	w.t.Helper()
	return w.run("Go.", "--adapter=claude", "--model=anthropic/"+scene)
}

// acp starts a script that the sandbox sees only because the command line names it.
func (w standIns) acp(scene string, flags ...string) string {
	w.t.Helper()
	return w.submit("Go.", append(flags, "--acp", fmt.Sprintf("sh '%s/user/scripts/acp.sh' %s", w.dir, scene))...)
}

// finished checks that a run delivered at its first attempt, with the stand-ins' last words.
func (w standIns) finished(l run.Log) []run.Event {
	w.t.Helper()
	events := w.delivered(l)
	if l.Attempt != 0 || l.Summary != "Finished." {
		w.t.Errorf("attempt %d ended with %q", l.Attempt, run.Headline(l.Summary, 200))
	}
	return events
}

// failed checks that a run failed with a message, and was not tried again.
func (w standIns) failed(l run.Log, family run.Family, parts ...string) []run.Event {
	w.t.Helper()
	events := w.expect(l, run.Errored, run.Failed, family)
	if w.mentions("the summary", l.Summary, parts...); l.Attempt != 0 {
		w.t.Errorf("the run was tried %d more times", l.Attempt)
	}
	return events
}

func TestMisbehavingAgents(t *testing.T) {
	t.Parallel()
	w := newStandIns(t, false)
	// These wait for some seconds, while the other cases play.
	endings := map[string]string{}
	for _, scene := range []string{"never-exits", "background", "exits-143"} {
		endings[scene] = w.submit("Go.", "--adapter=claude", "--model=anthropic/"+scene)
	}
	w.subtest("an error that claims success", func(w standIns) {
		w.failed(w.claude("error-400"), run.Unknown, "API Error")
		l := w.claude("error-529")
		if w.expect(l, run.Errored, run.Failed, run.TransientUpstream); l.Attempt != run.MaxRecoveries {
			w.t.Errorf("an overload ended at attempt %d", l.Attempt)
		}
	})
	w.subtest("long lines", standIns.longLines)
	w.subtest("a long prompt", standIns.longPrompt)
	w.subtest("binary output", standIns.binaryOutput)
	w.subtest("request ids", standIns.requestIDs)
	w.subtest("every call denied", func(w standIns) {
		l := w.wait(w.acp("denied"))
		if w.expect(l, run.Completed, run.Blocked, ""); len(l.DeniedActions) != 2 {
			w.t.Errorf("the denied actions are %+v", l.DeniedActions)
		}
	})
	for scene, id := range endings {
		w.subtest(scene, func(w standIns) { w.finished(w.wait(id)) })
	}
	w.subtest("an old or missing program", func(w standIns) {
		w.failed(w.run("Go.", "--acp=no-such-agent"), run.SandboxInfrastructure, "no-such-agent", "PATH")
		program := w.write("on-path/claude", "#!/bin/sh\necho '1.0.3 (Claude Code)'\n")
		w.failed(w.claude("any"), run.SandboxInfrastructure, "1.0.3", "npm install")
		if _, err := exec.LookPath("claude"); err != nil { // else the server would find this machine's own
			w.check(os.Remove(program))
			w.failed(w.claude("any"), run.SandboxInfrastructure, "needs Claude Code", "npm install")
		}
	})
}

func (w standIns) longLines() {
	for size, cut := range map[int]bool{65 << 10: false, 11 << 20: true, 70 << 20: true} {
		l := w.claude(fmt.Sprint("line-", size))
		events := w.finished(l)
		shown := textOf(events, run.EventText) + textOf(events, run.EventError)
		if strings.Contains(shown, " cut …]") != cut || (!cut && strings.Count(shown, "x") != size) {
			w.t.Errorf("a line of %d bytes is shown as %q", size, run.Clip(shown, 300))
		}
		journal, err := os.Stat(l.LogPath)
		if w.check(err); journal.Size() > 20<<20 {
			w.t.Errorf("a line of %d bytes left a journal of %d", size, journal.Size())
		}
	}
}

func (w standIns) longPrompt() {
	prompt := strings.Repeat("marmalade-", 20<<10)
	l := w.run(prompt, "--adapter=claude", "--model=anthropic/writes-first")
	w.finished(l)
	if !strings.Contains(w.fetched(l.ID, "received"), prompt) || strings.Contains(w.fetched(l.ID, "surroundings"), "marmalade") {
		w.t.Error("the prompt did not arrive whole, and by stdin alone")
	}
}

func (w standIns) binaryOutput() {
	events := w.failed(w.claude("binary"), run.Unknown, "status 1", "d\uFFFDe\uFFFDf")
	w.mentions("the result", textOf(events, run.EventToolResult), "a\uFFFDb\uFFFDc")
}

// requestIDs also shows the fallback of an agent with no preset: it takes a steer only once its turn has ended.
func (w standIns) requestIDs() {
	w.dispatch("policy", "set", "mkdir", "prompt")
	id := w.acp("ids", "--approvals=wait")
	for _, step := range [][2]string{{"one", "approve"}, {"two", "deny"}, {"three", "deny"}} {
		w.until(id, "the approval of "+step[0], func(l run.Log) bool { return strings.HasSuffix(l.WaitingFor, "mkdir "+step[0]) })
		if step[0] == "one" {
			w.dispatch("steer", id, "One more.")
		}
		w.dispatch(step[1], id)
	}
	w.finished(w.wait(id))
	received := strings.Split(w.fetched(id, "received"), "\n")[3:]
	want := [][]string{{`"id":0,`, `"yes"`}, {`"id":"seven",`, `"no"`}, {`"id":8,`, "-32601"}, {"One more."}, {`"id":0,`, `"no"`}}
	if len(received) != len(want) {
		w.t.Fatalf("the agent received %q", received)
	}
	for i, parts := range want {
		w.mentions("an answer", received[i], parts...)
	}
}

func TestMisbehavingAgentsOnPostgres(t *testing.T) {
	t.Parallel()
	w := newStandIns(t, true)
	w.binaryOutput()

	id := w.acp("partials")
	w.untilEvent(id, run.EventToolResult, "step 16000;")
	w.signal(syscall.SIGKILL)
	w.start()
	w.check(os.WriteFile(filepath.Join(w.treeOf(id), "go-on"), nil, 0o600))
	partials := slices.DeleteFunc(w.finished(w.wait(id)), func(e run.Event) bool { return !e.Partial })
	if len(partials) != 16000 {
		t.Fatalf("%d partial results are stored", len(partials))
	}
	for i, e := range partials {
		if e.Text != fmt.Sprintf("step %d;", i+1) {
			t.Fatalf("partial result %d is %q", i+1, e.Text)
		}
	}
}
